"""Takes PyTorch models to StableHLO."""
