"""Prints docs/passes.md from the registry and from `examples/<pass>.mlir`. A test checks that the page is current."""

import inspect
import re
import shlex
from pathlib import Path

import shlo_passes
from shlo_passes.pipeline.options import options_of
from shlo_passes.pipeline.registry import BUILT_IN, find_pass

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
HEADING = """# Passes

<!-- Generated: .venv/bin/python ci/pass_reference.py > docs/passes.md -->

A pass is a flag, `--NAME="option=value ..."`, or an element of a pipeline, `NAME{option=value ...}`.
"""


def section(name: str) -> str:
    pass_class = find_pass(name)
    assert pass_class is not None
    parts = [f"## `--{name}`", inspect.cleandoc(pass_class.__doc__ or "")]
    if options := options_of(pass_class):
        rows = [[f"`{o.name}`", f"`{o.values}`", f"`{o.default_text}`", o.help] for o in options]
        table = [["Option", "Values", "Default", "Meaning"], ["---"] * 4, *rows]
        parts.append("\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in table))
    header, before = (EXAMPLES / f"{name}.mlir").read_text().split("\n", 1)
    flag = header.removeprefix("// PASS: ")
    options_text = shlex.split(flag)[0].partition("=")[2]
    after = shlo_passes.rewrite(before, f"{name}{{{options_text}}}")
    after = re.sub(r"(?m)^  ", "", after.removeprefix("module {\n").removesuffix("}\n"))
    parts += [f"`shlo-passes examples/{name}.mlir {flag}` turns", fenced(before), "into", fenced(after)]
    return "\n\n".join(parts) + "\n"


def fenced(code: str) -> str:
    return f"```mlir\n{code.strip()}\n```"


if __name__ == "__main__":
    print("\n".join([HEADING, *map(section, BUILT_IN)]), end="")
