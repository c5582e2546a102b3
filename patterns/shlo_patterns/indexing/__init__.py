"""Lowerings of gathers, scatters and dynamic slices, which all start from one normal form."""
