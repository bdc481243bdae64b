"""What events mean: the table of types, and one pass that folds a log into an index."""
