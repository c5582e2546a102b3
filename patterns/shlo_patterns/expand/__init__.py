"""Expansions: each replaces one op, or one form of it, by simpler ops. It says how, and the `Target` says when."""
