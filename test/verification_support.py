"""Compares many pairs of programs on one set of workers. A program is MLIR text or a JAX function."""

import re

import jax

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_passes.verification.compare.comparison import compare
from shlo_passes.verification.pair import Allowance, Pair
from shlo_passes.verification.program import Program, parameters_of, text_of
from shlo_passes.verification.settings import Settings
from shlo_passes.verification.worker.client import run_jobs
from shlo_patterns.core.types import dtype_named


def module_text(program, types):
    """`types` is as "4xf32, i1 -> 4xf32". Text is the body of a function of %a, %b, ... that returns %r."""
    arguments, _, result = types.partition(" -> ")
    arguments = arguments.split(", ")
    if isinstance(program, str):
        signature = ", ".join(f"%{name}: <{type_}>" for name, type_ in zip("abcd", arguments, strict=False))
        text = f"func.func @main({signature}) -> <{result}> {{ {program}\n return %r : <{result}> }}"
        return re.sub(r"(?<![\w>])<(?=([\d?]+x)*(u?i\d|b?f\d))", "tensor<", text)
    parts = [type_.split("x") for type_ in arguments]
    specs = [jax.ShapeDtypeStruct([*map(int, sizes)], dtype_named(name).numpy) for *sizes, name in parts]
    with jax.enable_x64():
        return jax.jit(program, keep_unused=True).lower(*specs).as_text()


def pair_of(types, before, after, allowance=None):
    modules = [read_module(source_from(module_text(program, types))) for program in (before, after)]
    parameters = parameters_of(modules[0].body.operations[0].operation)
    return Pair(*(Program(text_of(module)) for module in modules), parameters, allowance or Allowance())


def findings_of(cases, **settings):
    """The finding for each of `cases`, which maps a name to an outcome and the arguments of `pair_of`."""
    pairs, chosen = [pair_of(*case[1:]) for case in cases.values()], Settings(**settings)
    return dict(zip(cases, run_jobs(pairs, lambda pair, worker: compare(pair, worker, chosen), chosen), strict=True))
