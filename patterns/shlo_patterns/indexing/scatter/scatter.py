"""`Scatter`: what a lowering of a scatter starts from."""

from dataclasses import dataclass

from shlo_patterns.indexing.access import Access
from shlo_patterns.indexing.scatter.computation import Computation


@dataclass(frozen=True)
class Scatter:
    """Updates of one element apply in the row-major order of the updates, as in the reference interpreter."""

    access: Access
    computation: Computation
    unique: bool
    """Whether the op promises that no two updates meet."""
