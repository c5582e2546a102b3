"""Compares the exact remainder, run on XLA, with NumPy's `fmod` on all 2^32 pairs of f16. Takes minutes."""

import sys

import jax
import numpy as np
from harness import Program, argument_parser, stablehlo_of

import shlo_passes

EVERY_F16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
DIVISORS_AT_ONCE = 64


def count_wrong(blocks: np.ndarray) -> int:
    x = np.tile(EVERY_F16, (DIVISORS_AT_ONCE, 1))
    program = Program(shlo_passes.rewrite(stablehlo_of(jax.lax.rem, x, x), "decompose-fmod"), [])
    wrong = 0
    for divisors in blocks:
        y = np.broadcast_to(divisors[:, None], x.shape)
        actual = np.asarray(program.run_on([x, y])[0])
        with np.errstate(invalid="ignore"):
            expected = np.fmod(x, y)
        differs = actual.view(np.uint16) != expected.view(np.uint16)
        wrong += np.count_nonzero(differs & ~(np.isnan(actual) & np.isnan(expected)))
    return int(wrong)


if __name__ == "__main__":
    blocks = EVERY_F16.reshape(-1, DIVISORS_AT_ONCE)[:: 512 if argument_parser(__doc__).parse_args().quick else 1]
    wrong = count_wrong(blocks)
    print(f"{wrong} of {blocks.size * EVERY_F16.size:,} pairs differ")
    sys.exit(wrong > 0)
