"""PyTorch's rules for indexing, broadcasting and conversion."""
