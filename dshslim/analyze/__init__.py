"""What fills a log, and what a cut would cost. Each analyzer is a function from the index to a struct."""
