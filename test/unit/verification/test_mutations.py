"""Plants faults in our own patterns, one at a time, and has `--verify` catch each with its default settings.

A fault replaces a piece of source text. When a pattern is reworded, reword its faults here.
"""

import functools
import importlib
import inspect
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax.nn import logsumexp
from scan_support import exported_module

import shlo_patterns
from support import EXAMPLES, tool


def jax_module(function, *specs):
    arguments = [jax.ShapeDtypeStruct(shape, dtype) for dtype, *shape in specs]
    return jax.jit(function).lower(*arguments).as_text()


def scanned(step, start, *xs):
    return jax.lax.scan(lambda h, x: (step(h, *x),) * 2, jnp.float32(start), xs)[1]


def filtered(a, x):
    def step(z, x):
        y = x + z[0]
        return jnp.append(z[1:], 0) - a[1:] * y, y

    return jax.lax.scan(step, jnp.zeros(len(a) - 1), x)[1]


def queue_and_ties(x):
    return jax.lax.scan(lambda s, x: (new := jnp.maximum(0, t := s + x), (t == new) * 1.0), 0.0, x)[1]


def capped(x, n):
    return jax.lax.fori_loop(jnp.maximum(n - 4, 0), jnp.minimum(n, 6), lambda i, h: 3 * h + x[i], 0)


def until_full(x):
    return jax.lax.while_loop(lambda c: (c[0] < 6) & (c[1] < 3), lambda c: (c[0] + 1, c[1] + x[c[0]]), (0, 0.0))


def assigned(y, k):
    return jax.lax.scan(lambda y, k: (y.at[k].set(y.size + k), None), y, k)[0]


def flat_nest(x):
    def row(i, x):
        return jax.lax.fori_loop(4 * i + 1, 4 * i + 4, lambda j, x: x.at[j].add(x[j - 1]), x)

    return jax.lax.fori_loop(0, 3, row, x)


def raising(function, *specs):
    return lambda: (jax_module(function, *specs), "--raise-scan")


def symbolic(function, *specs):
    return lambda: (exported_module(function, specs), "--raise-scan")


def tripled(x):
    return jax.lax.scan(lambda h, x: (3 * h + x,) * 2, x[0], x)[1]


def windows(op):
    numbers = jax.lax.ScatterDimensionNumbers((1,), (), (0,))
    return lambda table, starts, updates: op(table, starts, updates, numbers, mode="drop")


def torch_remainder(dtype):
    tensor = f"!torch.vtensor<[4],{dtype}>"
    return f"""func.func @main(%x: {tensor}, %y: {tensor}) -> {tensor} {{
      %r = torch.aten.remainder.Tensor %x, %y : {tensor}, {tensor} -> {tensor}
      return %r : {tensor} }}"""


F, INDEX = "float32", "int32"
PROGRAMS = {
    "fmod": lambda: ((EXAMPLES / "remainder.mlir").read_text(), "--decompose-fmod"),
    "pick": lambda: (
        jax_module(lambda x, i, j: x[i, j], (F, 5, 7, 2), (INDEX, 3), (INDEX, 3)),
        "--lower-gather=strategy=embedding",
    ),
    "batched_write": lambda: (
        jax_module(jax.vmap(lambda x, i, u: x.at[i].set(u)), (F, 2, 5), (INDEX, 2, 3), (F, 2, 3)),
        "--lower-scatter=strategy=rows",
    ),
    "windows": lambda: (
        jax_module(windows(jax.lax.scatter_max), (F, 9), (INDEX, 3, 1), (F, 3, 4)),
        "--lower-scatter=strategy=rows",
    ),
    "dropped_windows": lambda: (PROGRAMS["windows"]()[0], "--lower-scatter=strategy=rows partial-windows=drop"),
    "write": lambda: (
        jax_module(lambda x, i, u: x.at[i].set(u), (F, 40), (INDEX, 30), (F, 30)),
        "--lower-scatter=strategy=onehot",
    ),
    "sum": lambda: (
        jax_module(lambda x, i, u: x.at[i].add(u), (F, 6, 2), (INDEX, 60), (F, 60, 2)),
        "--lower-scatter=strategy=onehot max-ops=200",
    ),
    "running_sum": lambda: (jax_module(lambda x: scanned(jnp.add, -0.0, x), (F, 21)), "--raise-scan"),
    "growth": lambda: (jax_module(lambda x: scanned(lambda h, x: 1e3 * h + x, 0, x), (F, 70)), "--raise-scan"),
    "gated": lambda: (
        jax_module(lambda a, x: scanned(lambda h, a, x: a * h + x, 0, a, x), (F, 30), (F, 30)),
        "--raise-scan",
    ),
    "held_sum": lambda: (
        jax_module(lambda m, x: scanned(lambda h, m, x: jnp.where(m, h + x, h), -0.0, m, x), ("bool", 9), (F, 9)),
        "--raise-scan",
    ),
    "clamped": lambda: (
        jax_module(lambda x: scanned(lambda h, x: jnp.clip(h - x, -1, 2), 0, x), (F, 20)),
        "--raise-scan",
    ),
    "queue": lambda: (jax_module(queue_and_ties, (F, 20)), "--raise-scan"),
    "filter": lambda: (jax_module(filtered, (F, 5), (F, 100)), "--raise-scan"),
    "wider_count": raising(capped, (INDEX, 6), (INDEX,)),
    "wider_exit": raising(until_full, (F, 6)),
    "wider_log": raising(lambda x: scanned(jnp.logaddexp, -jnp.inf, x), (F, 20)),
    "wider_forward": raising(
        lambda a, x: scanned(lambda h, x: logsumexp(h + a, 1) + x, [0, 0], x), (F, 2, 2), (F, 9, 2)
    ),
    "wider_fraction": raising(lambda x: scanned(lambda h, x: 1 / (4 + x - h), 0, x), (F, 10)),
    "wider_scale": raising(lambda x: scanned(lambda h, x: (y := h * x) / jnp.linalg.norm(y), [1, 2], x), (F, 6, 2)),
    "wider_clamp": raising(lambda x: scanned(lambda h, x: jnp.clip(x - 0.9 * h, 0, 2), 0, x), (F, 10)),
    "wider_states": raising(lambda x: scanned(lambda h, x: jnp.where(h > x, -1.0, 1.0), 0, x), (F, 10)),
    "wider_writes": raising(assigned, (INDEX, 3), (INDEX, 4)),
    "wider_nest": raising(flat_nest, (INDEX, 12)),
    "wider_lanes": raising(jax.vmap(until_full), (F, 2, 6)),
    "wider_batch": symbolic(tripled, "i32:11xb"),
    "wider_length": symbolic(lambda x: jax.lax.scan(lambda h, x: (h + x, None), 0, x)[0], "i32:n"),
    "torch_remainder": lambda: (torch_remainder("f32"), "--torch-to-stablehlo"),
    "torch_integer_remainder": lambda: (torch_remainder("si64"), "--torch-to-stablehlo"),
    "torch_accumulate": lambda: ((EXAMPLES / "lower-index-put.mlir").read_text(), "--lower-index-put"),
}

# The program, the right text and the wrong one.
FAULTS = {
    "lost sign of a remainder": ("fmod", "sign | layout.pack(", "layout.pack("),
    "equal operands kept whole": ("fmod", "dividend.magnitude < divisor", "dividend.magnitude <= divisor"),
    "infinite dividend": ("fmod", "dividend.magnitude >= layout.inf", "dividend.magnitude > layout.inf"),
    "infinite divisor": ("fmod", "variable.magnitude > layout.inf", "variable.magnitude >= layout.inf"),
    "last reduction off by one": ("fmod", "residue >= modulus.m", "residue > modulus.m"),
    "squarings in the wrong order": ("fmod", "reversed(range(squarings))", "range(squarings)"),
    "lost clamp": ("pick", "self._clamped(raw, 0, size - window)", "raw.astype(self.dtype)"),
    "clamp one too far": ("pick", "(raw, 0, size - window)", "(raw, 0, size - window + 1)"),
    "swapped dimension": ("pick", "cast(at.operand_sizes[index])", "cast(at.operand_sizes[0])"),
    "lost batch offset": ("batched_write", "layout.batches > 1:", "layout.batches > 2:"),
    "dropped row lands in the next batch": (
        "batched_write",
        "at.cast(self._table_sizes()[-2])",
        "at.cast(self.height)",
    ),
    "window before the start": ("windows", "(raw, -window, size)", "(raw, 1 - window, size)"),
    "partial window kept": ("dropped_windows", 'bounds == "drop-windows" or dim', 'bounds == "" or dim'),
    "first row of updates missed": ("write", "(last >= 0)", "(last > 0)"),
    "infinity leaks into other rows": ("sum", "b.select(abs(rows) < math.inf, rows, 0)", "rows"),
    "infinity lost from a sum": ("sum", "b.select(falls, -math.inf, finite)", "finite"),
    "lost -0 of a scatter": ("sum", "weights > 0", "weights >= 0"),
    "lost -0 of a scan": ("held_sum", "else -0.0 if inexact", "else 0.0 if inexact"),
    "dropped guard of a constant power": ("growth", "zero, self._is_guarded()", "zero, False"),
    "dropped guard of a gate": ("gated", "zero, self._is_guarded()", "zero, False"),
    "steps composed backwards": ("clamped", "earlier.then(later)", "later.then(earlier)"),
    "blocks start one late": ("running_sum", "ends[:-1]", "ends[1:]"),
    "subtraction taken for a sum": ("clamped", 'x if kind == "add" else -x', "x"),
    "stale upper clamp": ("clamped", "later.apply(self.high)", "later.high"),
    "new state from another order": ("queue", "and not stage.repeats_step", ""),
    "matrices multiplied in f32": ("filter", "dtype=dtype, cancels=dtype.real == F32", "cancels=False"),
    "steps before the start": ("wider_count", '"GE" if self._stride', '"GT" if self._stride'),
    "a loop that starts again": ("wider_exit", "else was_running & running", "else running"),
    "logaddexp as a maximum": (
        "wider_log",
        'b.elementwise("exponential", -gap))',
        'b.elementwise("exponential", -2 * gap))',
    ),
    "a logsumexp a little low": (
        "wider_forward",
        'b.elementwise("log", sums) + top',
        'b.elementwise("log", sums) * 0.9 + top',
    ),
    "Moebius matrix transposed": ("wider_fraction", "p * b + q * d, r * a + s * c", "r * a + s * c, p * b + q * d"),
    "direction from the wrong step": ("wider_scale", "[initial, directions[:-1]]", "[initial, directions[1:]]"),
    "ends of a clamp not swapped": ("wider_clamp", "b.minimum(*images), b.maximum(*images)", "images[0], images[1]"),
    "tables composed backwards": ("wider_states", "later._looked_up(self.entries)", "self._looked_up(later.entries)"),
    "first update never wins": ("wider_writes", "winners >= 0", "winners > 0"),
    "frame without its base": (
        "wider_nest",
        "Progression(x.number + low, x.stride)",
        "Progression(x.number + 1, x.stride)",
    ),
    "a lane that starts again": ("wider_lanes", "[running & passes, ", "[passes, "),
    "a batch reads the next row": ("wider_batch", "[1], dim, _MAX_DEPTH)", "[1], dim, _MAX_DEPTH) + 1"),
    "a chunk runs past the end": ("wider_length", "b.minimum(taken, left))", "b.minimum(taken, left - 1))"),
    "remainder of -0": ("torch_remainder", "- 1 < -1", "< 0"),
    "remainder of an exact multiple": ("torch_integer_remainder", "b.not_equal(rest, 0) & b.not", "b.not"),
    "accumulation overwrites": ("torch_accumulate", "old, new) if combine else new", "old, new) if 0 else new"),
}


SLOW = ("torch", "filter", "wider")


@functools.cache
def program(name):
    """The program, its flag and its output, which verifies while no fault is planted."""
    text, flag = PROGRAMS[name]()
    run = tool(flag, "--verify", stdin=text)
    assert run.status == 0
    assert run.stderr.splitlines()[-1].startswith("verify: agrees")
    assert "equal" in run.stderr
    return text, flag, run.stdout


def functions_in(code):
    """The code of a module's functions and methods, by qualified name."""
    found = {}
    for inner in (constant for constant in code.co_consts if isinstance(constant, types.CodeType)):
        is_class = not inner.co_flags & inspect.CO_NEWLOCALS
        found |= functions_in(inner) if is_class else {inner.co_qualname: inner}
    return found


def plant(monkeypatch, right, wrong):
    root = Path(shlo_patterns.__file__).parent
    files = [file for file in root.rglob("*.py") for _ in range(file.read_text().count(right))]
    assert len(files) == 1, f"{right!r} must stand exactly once in the patterns"
    [file] = files
    module = importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
    sources = file.read_text(), file.read_text().replace(right, wrong)
    old, new = (functions_in(compile(source, file, "exec")) for source in sources)
    [name] = [name for name in old if old[name] != new[name]]
    function = functools.reduce(getattr, name.split("."), module)
    monkeypatch.setattr(inspect.unwrap(getattr(function, "__func__", function)), "__code__", new[name])


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[pytest.mark.slow] * FAULTS[name][0].startswith(SLOW)) for name in FAULTS]
)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    name, *change = FAULTS[fault]
    text, flag, right_output = program(name)
    plant(monkeypatch, *change)
    assert tool(flag, stdin=text).stdout != right_output, "the program does not reach the fault"
    run = tool(flag, "--verify", stdin=text)
    assert run.status == 3, run.stderr
