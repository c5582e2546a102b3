"""PyTorch's indexed writes on XLA: our lowering beside torch-mlir's own, on inputs that both get right."""

import warnings

import jax
import numpy as np
import torch
from harness import Program, argument_parser, machine, median_seconds, print_table
from torch_mlir import fx

import shlo_passes


class CacheWrite(torch.nn.Module):
    def forward(self, cache, positions, entries):
        return torch.ops.aten.index_put(cache, [None, None, positions], entries)


class AddRows(torch.nn.Module):
    def forward(self, table, rows, values):
        return table.index_add(0, rows, values)


def measure(name, model, *inputs):
    texts = {
        "ours": shlo_passes.from_torch(model, *inputs),
        "torch-mlir": str(fx.export_and_import(model, *inputs, output_type="stablehlo")),
    }
    programs = {rival: Program(text, [x.numpy() for x in inputs]) for rival, text in texts.items()}
    for program in programs.values():
        np.testing.assert_allclose(program()[0], model(*inputs), atol=1e-4)
    ours, theirs = median_seconds(programs).values()
    return name, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ours / theirs:.2f}"


def main():
    size = 8 if argument_parser(__doc__).parse_args().quick else 512
    warnings.simplefilter("ignore", FutureWarning)
    jax.config.update("jax_enable_x64", True)
    torch.manual_seed(0)
    cache, positions, entries = torch.randn(2, 8, 2 * size, 64), torch.arange(size), torch.randn(2, 8, size, 64)
    table, rows, values = torch.randn(8 * size, 256), torch.randint(8 * size, (4 * size,)), torch.randn(4 * size, 256)
    cases = [
        (f"{size} positions into a 2x8x{2 * size}x64 cache", CacheWrite(), cache, positions, entries),
        (f"{4 * size} rows added to a {8 * size}x256 table", AddRows(), table, rows, values),
    ]
    print(f"{machine()}\n")
    print_table(["Write", "Ours, ms", "torch-mlir, ms", "Ratio"], (measure(*case) for case in cases))


if __name__ == "__main__":
    main()
