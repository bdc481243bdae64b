"""What every new log needs: a seq map, references that follow it, and a checked write."""
