"""Rewrites within the Torch dialect, which run before any op is lowered."""
