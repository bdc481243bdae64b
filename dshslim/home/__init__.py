"""The only code that changes a DSH home: lookup, lease, backups, swap, cache and rollback."""
