"""A session's whole history: its live log and all its backups, read as one. Nothing here writes to a home."""
