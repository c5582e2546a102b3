"""Lowerings of scatter and dynamic_update_slice, one to a file."""
