"""A summary of what leaves the context, written by a model. The only code that uses the network."""
