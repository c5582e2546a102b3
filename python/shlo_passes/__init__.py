"""Exact, verified rewrites of StableHLO.

The names in `__all__` are the public API. Every submodule, and `shlo_patterns`, is private.
"""

from shlo_passes.version import __version__

__all__ = ["__version__"]
