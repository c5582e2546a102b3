"""Times the expansions on XLA at a model's sizes, each beside the native op."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import Program, argument_parser, machine, median_seconds, print_table, stablehlo_of
from jax import lax

import shlo_passes


class Case(NamedTuple):
    illegal: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    dtype: type = np.float32


def max_pool(x: jax.Array) -> jax.Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def sum_pool(x: jax.Array) -> jax.Array:
    return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def convolution(x: jax.Array, kernel: jax.Array, **options: Any) -> jax.Array:
    return lax.conv_general_dilated(
        x, kernel, (1, 1), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )


def cases(quick: bool) -> dict[str, Case]:
    side, channels, length, words, k = (4, 2, 2, 2, 1) if quick else (112, 64, 4096, 50257, 50)
    image, pooled = (8, side, side, channels), (8, side // 2, side // 2, channels)
    features, kernel, table = (1, *pooled[1:]), (3, 3, channels, channels), (length, channels)
    return {
        "ResNet max pooling": Case("reduce_window", max_pool, [image]),
        "Its gradient": Case("select_and_scatter", lambda x, g: jax.vjp(max_pool, x)[1](g), [image, pooled]),
        "Sum pooling": Case("reduce_window", sum_pool, [image]),
        f"cumsum of {length:,} by {channels}": Case("reduce_window", lambda x: jnp.cumsum(x, 0), [table]),
        f"sort of {length:,} by {channels}": Case("sort", lambda x: jnp.sort(x, 0), [table]),
        f"argsort of {length:,} by {channels}": Case("sort", lambda x: jnp.argsort(x, 0), [table]),
        f"top {k} of {words:,}": Case("sort", lambda x: lax.top_k(x, k), [(1, words)]),
        f"argmax of 8 by {words:,}": Case("reduce.variadic", lambda x: jnp.argmax(x, 1), [(8, words)]),
        f"sum of {length:,} by {channels}": Case("reduce", lambda x: x.sum(0), [table]),
        "3 by 3 convolution": Case("convolution", convolution, [features, kernel]),
        "Transposed convolution": Case(
            "convolution.transposed", lambda x, w: convolution(x, w, lhs_dilation=(2, 2)), [features, kernel]
        ),
        "Interior pad": Case("pad", lambda x: lax.pad(x, 0.0, [(0, 0, 0), (1, 1, 1), (1, 1, 1), (0, 0, 0)]), [pooled]),
        "reverse": Case("reverse", lambda x: x[::-1], [table]),
        "round": Case("round_nearest_even", jnp.round, [table]),
        "x >> 4 & 15": Case("and,shift_right_arithmetic,shift_right_logical", lambda x: x >> 4 & 15, [table], np.int32),
        "x ^ y": Case("and:integer,or:integer,xor", jnp.bitwise_xor, [table] * 2, np.int32),
        "popcnt": Case("popcnt", lax.population_count, [table], np.int32),
    }


def rows(chosen: dict[str, Case], rounds: int) -> Iterator[list[object]]:
    random = np.random.default_rng(0)
    for name, case in chosen.items():
        inputs = [(random.normal(size=shape) * 1000).astype(case.dtype) for shape in case.shapes]
        native = stablehlo_of(case.function, *inputs)
        expanded = shlo_passes.rewrite(native, f"legalize{{illegal={case.illegal}}}")
        programs = {"native": Program(native, inputs), "expanded": Program(expanded, inputs)}
        for want, got in zip(programs["native"](), programs["expanded"](), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max() * (want.dtype == np.float32))
        seconds = median_seconds(programs, rounds)
        ops = expanded.count("= stablehlo.") - expanded.count("= stablehlo.constant")
        ratio = seconds["expanded"] / seconds["native"]
        yield [name, f"`{case.illegal}`", ops, f"{seconds['native'] * 1e3:.2f} ms", f"{ratio:.2f}"]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name holds one of these")
    options = parser.parse_args()
    chosen = {
        name: case for name, case in cases(options.quick).items() if any(w in name for w in options.words or [""])
    }
    print(f"{machine()}\n")
    print_table(["Case", "Illegal", "Ops", "Native", "Expanded / native"], rows(chosen, 1 if options.quick else 9))
