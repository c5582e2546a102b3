"""Turns what torch-mlir's pipeline leaves into plain StableHLO."""
