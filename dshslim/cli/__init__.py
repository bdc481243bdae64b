"""Thin click commands and their rendering. Nothing else prints."""
