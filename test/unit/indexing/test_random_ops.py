"""Every strategy against the interpreter, on drawn dimension numbers, types and hostile indices."""

import contextlib
import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from unit.indexing.cases import (
    ELEMENT_TYPES,
    INDEX_TYPES,
    NO_BIT_OPS,
    assert_within_stated_ops,
    check,
    draw_gather,
    draw_scatter,
    tensor,
    values,
)

from shlo_patterns.core.types import dtype_named
from shlo_patterns.indexing.lowering import LowerAccess
from shlo_patterns.target.budget import Budget
from support import assert_same_bits, interpret, op_names, rewritten, run_on_xla

DRAW = {"gather": draw_gather, "scatter": draw_scatter}
FORM = {"gather": "embedding", "scatter": "rows"}
NO_INDEXING = ["gather", "scatter", "while", "dynamic_slice", "dynamic_update_slice"]
randoms = st.randoms(use_true_random=True)
each_kind = pytest.mark.parametrize("kind", DRAW)


@contextlib.contextmanager
def any_plan(rng):
    """Small cases would always get the same cheapest plan, so this draws among all that are allowed."""
    with mock.patch.object(LowerAccess, "_rank", lambda self, cost: rng.random()):
        yield


def pipeline(kind, strategy, rng):
    drop = kind == "scatter" and rng.random() < 0.25
    return f"lower-{kind}{{strategy={strategy} max-ops=100000{' partial-windows=drop' * drop}}}"


@each_kind
@pytest.mark.parametrize("strategy", ["auto", "slices", "onehot", "loop"])
@given(rng=randoms)
def test_a_strategy_removes_the_op(kind, strategy, rng):
    gone = {"onehot": NO_INDEXING, "loop": [kind]}.get(strategy, [kind, "while"])
    with any_plan(rng) if strategy != "auto" else contextlib.nullcontext():
        check(DRAW[kind](rng), pipeline(kind, strategy, rng), rng, gone=gone)


@each_kind
@given(rng=randoms)
def test_every_op_has_the_simple_form(kind, rng):
    with any_plan(rng):
        after = check(DRAW[kind](rng), pipeline(kind, FORM[kind], rng), rng, gone=NO_INDEXING[2:])
    numbers = {
        "gather": "<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>",
        "scatter": "<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
        "index_vector_dim = 1>",
    }
    assert after.count(numbers[kind]) == op_names(after).count(f"stablehlo.{kind}") <= 1
    assert rewritten(after, f"lower-{kind}{{strategy={FORM[kind]}}}") == (after, [])


@each_kind
@given(rng=randoms)
def test_known_indices_need_no_indexing_op(kind, rng):
    with mock.patch.object(LowerAccess, "_rank", lambda self, cost: 0):  # The first plan, which is the static one.
        check(DRAW[kind](rng, constant=True), pipeline(kind, "slices", rng), rng, gone=NO_INDEXING)


@each_kind
@settings(max_examples=60)
@given(rng=randoms)
def test_tiles_give_the_same_result(kind, rng):
    case = DRAW[kind](rng)
    assume(np.prod(case.data) <= 40)
    scratch = 400 + 120 * int(np.prod(case.operand)) // rng.choice([1, 2, 4])
    with any_plan(rng), mock.patch.object(Budget, "scratch", scratch):
        passes = pipeline(kind, "onehot", rng)
        assume(rewritten(case.text(), passes)[1][0].rewritten)
        check(case, passes, rng, gone=NO_INDEXING)


@each_kind
@given(rng=randoms)
def test_dynamic_shapes_are_rewritten_or_named(kind, rng):
    roles = rng.choice([["operand"], ["indices", "data"], ["operand", "indices", "data"]])
    case = dataclasses.replace(DRAW[kind](rng, constant=False), dynamic=frozenset(roles))
    assume(0 not in case.operand + case.data and "?" in case.text().partition("->")[0])
    strategy = rng.choice(["auto", "slices", "onehot", "loop", FORM[kind]])
    passes = pipeline(kind, strategy, rng)
    declined = [remark.message for remark in rewritten(case.text(), passes)[1] if not remark.rewritten]
    if declined:
        assert strategy in ("slices", "onehot")
        assert " dimension " in declined[0] and declined[0].endswith(" is dynamic")
    else:
        check(case, passes, rng, gone=[] if strategy == FORM[kind] else [kind])


@each_kind
@settings(max_examples=40)
@given(rng=randoms)
def test_results_are_the_same_on_xla(kind, rng):
    case = DRAW[kind](rng, largest=3)
    passes = pipeline(kind, rng.choice(["slices", "onehot", "onehot", "loop", FORM[kind]]), rng)
    # XLA flushes subnormals in the computation's own arithmetic, but what is only moved must keep its bits.
    computes = kind == "scatter" and not case.computation.startswith("stablehlo.return")
    with any_plan(rng):
        check(case, passes, rng, gone=[], evaluate=run_on_xla, tame=computes)


@pytest.mark.parametrize("op", ["dynamic_slice", "dynamic_update_slice"])
@given(rng=randoms)
def test_dynamic_slices_are_removed(op, rng):
    shape = [rng.randint(1, rng.choice([3, 11])) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    window = [rng.randint(rng.random() > 0.03, size) for size in shape]
    element, index_type = rng.choice(ELEMENT_TYPES), rng.choice(INDEX_TYPES)
    least, greatest = dtype_named(index_type).limits
    starts = [rng.choice([least, greatest, *[max(rng.randint(-1, size), least)] * 6]) for size in shape]
    known = [rng.random() < 0.3 for _ in shape]
    whole, part, index = tensor(shape, element), tensor(window, element), tensor([], index_type)
    arguments = "".join(f", %i{dim}: {index}" for dim in range(len(shape)) if not known[dim])
    constants = [f"%i{dim} = stablehlo.constant dense<{at}> : {index}" for dim, at in enumerate(starts) if known[dim]]
    names, types = "".join(f", %i{dim}" for dim in range(len(shape))), f", {index}" * len(shape)
    operand, update = values(rng, shape, element), values(rng, window, element)
    corner = [min(max(start, 0), size - length) for start, size, length in zip(starts, shape, window, strict=True)]
    spans = (*(slice(start, start + length) for start, length in zip(corner, window, strict=True)), ...)
    if op == "dynamic_slice":
        result, expected = part, operand[spans]
        line = f"stablehlo.{op} %x{names}, sizes = {window} : ({whole}{types})"
    else:
        result, expected = whole, operand.copy()
        expected[spans] = update
        line = f"stablehlo.{op} %x, %u{names} : ({whole}, {part}{types})"
    text = f"""func.func @main(%x: {whole}, %u: {part}{arguments}) -> {result} {{
      {" ".join(constants)}  %r = {line} -> {result}  return %r : {result} }}"""
    illegal = rng.choice([NO_INDEXING, [op], [*NO_INDEXING, NO_BIT_OPS]])
    with any_plan(rng):
        after, remarks = rewritten(text, f"legalize{{illegal={','.join(illegal)}}}")
    assert not {f"stablehlo.{name}" for name in illegal} & set(op_names(after))
    assert_within_stated_ops(op_names(after), remarks)
    given_starts = [np.array(at, dtype_named(index_type).numpy) for dim, at in enumerate(starts) if not known[dim]]
    assert_same_bits(interpret(after, operand, update, *given_starts)[0], expected)
