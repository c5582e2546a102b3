"""Times the exact remainder on XLA, with and without bit ops, beside `mode=fast` and the native op."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from harness import Program, argument_parser, machine, median_seconds, print_table, stablehlo_of

import shlo_passes

CASES = {
    "f16 x % y": (jnp.float16, None),
    "bf16 x % y": (jnp.bfloat16, None),
    "f32 x % y": (jnp.float32, None),
    "f32 x % 360": (jnp.float32, 360),
    "f32 x % 2": (jnp.float32, 2),
    "f64 x % y": (jnp.float64, None),
}
WAYS = {
    "exact": "decompose-fmod",
    "no bit ops": "legalize{illegal=remainder,bitcast_convert}",
    "fast": "decompose-fmod{mode=fast}",
}


def rows(size: int, cases: int) -> Iterator[list[object]]:
    random = np.random.default_rng(0)
    for name, (dtype, constant) in list(CASES.items())[:cases]:
        inputs = [(random.normal(size=size) * scale).astype(dtype) for scale in (1000, 1)]
        native = stablehlo_of(lambda x, y, c=constant: jax.lax.rem(x, y if c is None else jnp.full_like(x, c)), *inputs)
        texts = {way: shlo_passes.rewrite(native, passes) for way, passes in WAYS.items()}
        seconds = median_seconds({key: Program(text, inputs) for key, text in {"native": native, **texts}.items()})
        ops = [text.count("= stablehlo.") - text.count("= stablehlo.constant") for text in texts.values()]
        ratios = [f"{seconds[mode] / seconds['native']:.2f}" for mode in texts]
        yield [name, *ops, f"{seconds['native'] * 1e3:.2f} ms", *ratios]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    size, cases = (1 << 8, 1) if argument_parser(__doc__).parse_args().quick else (1 << 22, len(CASES))
    print(f"{size:,} elements; {machine()}\n")
    print_table(
        ["Case", *(f"Ops, {way}" for way in WAYS), "Native", *(f"{way.capitalize()} / native" for way in WAYS)],
        rows(size, cases),
    )
