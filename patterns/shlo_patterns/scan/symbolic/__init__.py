"""Raises a loop with a symbolic batch: at static sizes that stand in for it, which are then made dynamic again."""
