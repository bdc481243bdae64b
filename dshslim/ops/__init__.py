"""The use cases, for the command line, the API and the watcher alike."""
