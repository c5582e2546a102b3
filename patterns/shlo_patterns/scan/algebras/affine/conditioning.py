"""How much the powers of a constant matrix cancel when they are multiplied, and a basis in which they do not.

The matrix of a narrow filter is stable, yet its powers grow a thousandfold before they decay. A scan multiplies
them with each other, so it loses that factor twice or more where the loop loses it once.
"""

from typing import NamedTuple

import numpy as np

from shlo_patterns.core.types import Array

_LARGEST_POWER = 1e100


class Basis(NamedTuple):
    """Coordinates z = `into` h, with h = `back` z, in which the step's matrix is `matrix`."""

    into: Array
    back: Array
    matrix: Array


def cancellation(matrix: Array, steps: int) -> float:
    """The most by which the terms of a squared power of the matrix exceed the result, or else 1."""
    worst = 1.0
    for _ in range(max(steps - 1, 1).bit_length()):
        terms, matrix = abs(matrix) @ abs(matrix), matrix @ matrix
        worst = max(worst, float((_largest(terms) / np.maximum(_largest(matrix), 1)).max()))
        if _largest(matrix).max() > _LARGEST_POWER:
            break
    return worst


def balanced(matrix: Array, steps: int) -> Basis | None:
    """The basis whose norm is the energy of the state's next `steps` values, which a step cannot much increase.

    That energy solves the discrete Lyapunov equation, and `into` is its Cholesky factor. Each round doubles the
    steps that are summed, and works in the basis of the round before, so that nothing ill-conditioned is squared.
    """
    identity = np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape)
    growth = np.maximum(abs(np.linalg.eigvals(matrix)).max(-1), 1)[..., None, None]
    into, power = identity, matrix / growth
    try:
        with np.errstate(over="raise", invalid="raise"):
            for _ in range(max(steps - 1, 1).bit_length()):
                factor = np.linalg.qr(np.concatenate([identity, power], -2), "r")
                into, power = factor @ into, np.linalg.matrix_power(factor @ power @ np.linalg.inv(factor), 2)
            back = np.linalg.inv(into)
            return Basis(into, back, into @ matrix @ back)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None


def _largest(matrix: Array) -> Array:
    return np.asarray(abs(matrix).max((-2, -1)))
