"""Chooses how each op that no pattern lowers is decomposed, and fills the gaps in PyTorch's own table."""
