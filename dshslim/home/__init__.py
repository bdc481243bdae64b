"""The only code that changes a DSH home, and only the mechanics: locate, lease, backups, install and cache."""
