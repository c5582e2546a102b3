"""Lowerings of ATen ops to StableHLO, one kind of op to a file."""
