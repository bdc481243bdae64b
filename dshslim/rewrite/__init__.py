"""The cut: choose it, plan it, write it, and check what was written."""
