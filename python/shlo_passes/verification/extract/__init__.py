"""Copies a rewrite out of its module, as a pair of small programs."""
