"""Rate every session of a home, and keep them in bounds."""
