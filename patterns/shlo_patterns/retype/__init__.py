"""Patterns that take ops out of element types and ranks that a back end lacks."""
