"""PyTorch beside torch-mlir's own pipeline: converting a pretrained model, and indexed writes that both get right."""

import multiprocessing
import re
import time
import warnings
from pathlib import Path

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


def seconds_and_growth(convert, model):
    """The CPU time of a conversion, and the MB that the peak of memory grows by, in a child process on Linux."""

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    def work():
        sum(weight.sum() for weight in model.parameters())  # The weights are in memory from the start.
        before, start = megabytes("VmRSS"), time.process_time()
        convert()
        results.put((time.process_time() - start, megabytes("VmHWM") - before))

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=work)
    child.start()
    child.join()
    if child.exitcode:
        raise RuntimeError("the conversion failed")
    return results.get()


def compare_conversions(quick):
    if quick:
        model = torch.nn.Embedding(100, 8)
    else:
        from transformers import AutoModel

        model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
        model.embeddings._non_persistent_buffers_set.clear()  # torch-mlir's importer fails on such buffers.
    tokens = torch.randint(100, (1, 16))
    rivals = {
        "torch.export and torch-mlir, to a live module": lambda: fx.export_and_import(
            model, tokens, output_type="stablehlo"
        ),
        "Weights as arguments": lambda: shlo_passes.from_torch(model, tokens, weights="arguments"),
        "Weights as constants, bytecode": lambda: shlo_passes.from_torch(model, tokens, output="bytecode"),
        "Weights as constants, text": lambda: shlo_passes.from_torch(model, tokens),
    }
    shlo_passes.from_torch(torch.nn.GELU(), torch.ones(2))  # All start with PyTorch's exporter imported.
    measured = {
        name: seconds_and_growth(convert, model) for name, convert in list(rivals.items())[: 2 if quick else None]
    }
    peer = next(iter(measured.values()))[0]
    size = sum(weight.nbytes for weight in model.parameters()) / 1e6
    rows = (
        (name, f"{seconds:.1f}", f"{seconds / peer:.2f}", f"{growth:.0f}")
        for name, (seconds, growth) in measured.items()
    )
    print_table([f"Converting {size:.0f} MB of weights", "CPU seconds", "Ratio", "Growth of the peak, MB"], rows)


def main():
    quick = argument_parser(__doc__).parse_args().quick
    size = 8 if quick else 512
    warnings.simplefilter("ignore", FutureWarning)
    jax.config.update("jax_enable_x64", True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    compare_conversions(quick)  # It forks, so it comes before XLA starts its threads.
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
