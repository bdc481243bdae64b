"""Mend a damaged log: put its rows in order, pass them through one mender for each group of rules, and check."""
