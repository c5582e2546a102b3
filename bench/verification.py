"""Times `--verify` on small modules and on models, beside the same command without it."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
from harness import argument_parser, machine, median_seconds, print_table, stablehlo_of

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
LEGALIZE = "--legalize=illegal=gather,scatter,remainder,while"
SMALL = {
    "remainder": "--decompose-fmod",
    "gather_1": "--lower-gather=strategy=embedding",
    "accumulate_right": LEGALIZE,
    "scan_doubling": "--raise-scan",
}


def decoder(vocabulary: int, width: int, layers: int, tokens: int = 16) -> str:
    """Embeddings, then layers that each write a KV cache, attend to it and run a gated recurrence."""

    def forward(table: jax.Array, weights: jax.Array, caches: jax.Array, ids: jax.Array, at: jax.Array) -> jax.Array:
        x = table[ids]
        for weight, cache in zip(weights, caches, strict=True):
            keys = cache.at[at % len(cache)].set(x @ weight)
            x += jax.nn.softmax(x @ keys.T) @ keys
            x = jax.lax.scan(lambda h, row: (jax.nn.sigmoid(row) * h + row,) * 2, x[0], x)[1]
        return x @ table.T

    floats = [(vocabulary, width), (layers, width, width), (layers, 2 * tokens, width)]
    indices = jax.ShapeDtypeStruct([tokens], jnp.int32)
    return stablehlo_of(forward, *(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in floats), indices, indices)


def run(file: Path, *flags: str) -> str:
    command = [sys.executable, "-m", "shlo_passes", str(file), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def row(name: str, file: Path, flag: str, rounds: int) -> list[object]:
    summaries: list[str] = []
    rivals = {
        "plain": functools.partial(run, file, flag),
        "verified": lambda: summaries.append(run(file, flag, "--verify")),
    }
    plain, verified = median_seconds(rivals, rounds).values()
    checked = summaries[-1].strip().rpartition("(")[2].removesuffix(")")
    return [name, f"{plain:.2f} s", f"{verified:.2f} s", f"{verified / plain:.1f}x", checked]


def rows(files: list[Path], scratch: Path, *, quick: bool) -> Iterator[list[object]]:
    for name, flag in list(SMALL.items())[: 1 if quick else None]:
        yield row(name, EXAMPLES / f"{name}.mlir", flag, 1 if quick else 3)
    for vocabulary, width, layers in [(16, 4, 1)] if quick else [(64, 16, 2), (50257, 256, 12)]:
        (scratch / "model.mlir").write_text(decoder(vocabulary, width, layers))
        yield row(f"decoder, {vocabulary}x{width}, {layers} layers", scratch / "model.mlir", LEGALIZE, 1)
    for file in files:
        yield row(file.stem, file, LEGALIZE, 3)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more modules, to legalize and verify")
    arguments = parser.parse_args()
    print(f"{machine()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Module", "Without", "With `--verify`", "Ratio", "Checked"]
        print_table(header, rows(arguments.files, Path(scratch), quick=arguments.quick))


if __name__ == "__main__":
    main()
