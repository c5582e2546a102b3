"""Lowerings of gather and dynamic_slice, one to a file."""
