"""Bindings, contexts, and the reading and writing of modules."""
