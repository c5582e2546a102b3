"""Rewrites a program into one that the interpreter and XLA run as the specification says."""
