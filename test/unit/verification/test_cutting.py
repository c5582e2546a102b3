"""What goes with a rewrite when it is cut out, and how its contract is honoured."""

import subprocess
from typing import ClassVar

import numpy as np
import pytest

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_passes.verification.compare import planning
from shlo_passes.verification.reproducer import write_reproducers
from shlo_passes.verification.rewrites import RewriteChecker
from shlo_passes.verification.settings import Settings
from shlo_patterns.core.calls import function_named
from shlo_patterns.core.constants import constant_array
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.pattern import Contract, Pattern, Reference
from shlo_patterns.core.types import dtype_named, element_type, integer_type
from shlo_patterns.core.walking import body_of, producer


def verdict_of(body, root, build, contract=lambda op: Contract(), type_="tensor<4xi32>", more="", **settings):
    """Rewrites the ops named `root` in a function of %x and %y that returns %r. In `body`, T is their type."""

    class Trial(Pattern):
        root: ClassVar[str]

        def match(self, op):
            return op

        def rewrite(self, op, b):
            return [build(b, *op.operands)]

        def contract(self, op):
            return contract(op)

    Trial.root = root if "." in root else f"stablehlo.{root}"
    text = f"func.func @main(%x: T, %y: T) -> T {{ {body}\n return %r : T }} {more}".replace("T", type_)
    checker, module = RewriteChecker(Settings(**{"trials": 40} | settings)), read_module(source_from(text))
    Driver("trial", observer=checker).apply(module.operation, [Trial()])
    return checker.verdict()


def by_negation(b, lhs, rhs):
    return b.tensor(lhs) + -b.tensor(rhs)


def test_equal_rewrites_are_checked_once():
    verdict = verdict_of(
        "%a = stablehlo.subtract %x, %y : T  %r = stablehlo.subtract %a, %x : T", "subtract", by_negation
    )
    assert (verdict.outcome, [len(check.rewrites) for check in verdict.checks]) == ("agrees", [2])


def test_constants_go_with_a_rewrite_through_ops_and_calls():
    body = "%one = call @one() : () -> T  %two = stablehlo.add %one, %one : T  %r = stablehlo.multiply %x, %two : T"
    more = "func.func private @one() -> T { %c = stablehlo.constant dense<1> : T  return %c : T }"
    assert verdict_of(body, "multiply", lambda b, x, _: b.tensor(x) << 1, more=more).outcome == "agrees"
    assert verdict_of(body, "multiply", lambda b, x, _: b.tensor(x) << 2, more=more).outcome == "differs"


@pytest.mark.parametrize(("depth", "outcome"), [(2, "agrees"), (1, "differs")])
def test_a_pattern_may_look_through_producers(depth, outcome):
    def reach_back(b, value):
        for _ in range(depth):
            value = producer(value).operands[0]
        return -b.tensor(value)

    body = "%a = stablehlo.not %x : T  %b = stablehlo.not %a : T  %r = stablehlo.abs %b : T"
    assert verdict_of(body, "abs", lambda b, v: b.maximum(reach_back(b, v), -reach_back(b, v))).outcome == outcome


def test_one_operand_may_be_computed_from_another():
    body = "%a = stablehlo.abs %x : T  %r = stablehlo.maximum %x, %a : T"
    assert verdict_of(body, "maximum", lambda b, x, absolute: absolute).outcome == "agrees"
    assert verdict_of(body, "maximum", lambda b, x, absolute: x).outcome == "differs"


def test_a_fact_about_a_producer_must_be_declared():
    body = """%one = stablehlo.constant dense<1> : T  %half = stablehlo.shift_right_logical %x, %one : T
      %r = stablehlo.abs %half : T"""

    def declared(op):
        return Contract(relies_on=(producer(op.operands[0]),))

    assert verdict_of(body, "abs", lambda b, v: b.tensor(v), declared).outcome == "agrees"
    assert verdict_of(body, "abs", lambda b, v: b.tensor(v)).outcome == "differs"


WEIGHTS = f"%w = stablehlo.constant dense<{list(range(5000))}> : T  %r = stablehlo.subtract %x, %w : T"


def test_weights_become_inputs():
    verdict = verdict_of(
        WEIGHTS, "subtract", lambda b, x, w: b.tensor(x) + b.tensor(w), type_="tensor<5000xi32>", trials=2
    )
    [difference] = verdict.differences
    assert len(difference.inputs) == 2
    assert len(difference.pair.before.text) < 1000


def test_a_pattern_may_be_right_for_its_weights_alone():
    def knows_they_are_positive(b, x, w):
        assert constant_array(w).min() >= 0
        return b.tensor(x) + -abs(b.tensor(w))

    assert (
        verdict_of(WEIGHTS, "subtract", knows_they_are_positive, type_="tensor<5000xi32>", trials=4).outcome == "agrees"
    )


@pytest.mark.parametrize(("factor", "outcome"), [(2, "agrees"), (2.001, "differs")])
def test_any_op_may_declare_that_it_reorders(factor, outcome, tmp_path):
    def regrouped(b, total, y):
        return b.tensor(producer(total).operands[0]) + b.tensor(y) * -factor

    body = "%n = stablehlo.negate %y : T  %a = stablehlo.add %x, %n : T  %r = stablehlo.subtract %a, %y : T"
    verdict = verdict_of(body, "subtract", regrouped, lambda op: Contract(reorders_floats=True), "tensor<4xf32>")
    assert verdict.outcome == outcome
    assert verdict_of(body, "subtract", regrouped, type_="tensor<4xf32>").outcome == "differs"
    if outcome == "differs":  # The reproducer applies the same bound.
        write_reproducers(tmp_path, verdict.differences, Settings())
        again = subprocess.run(["sh", tmp_path / "reproduce.sh"], capture_output=True, text=True, check=False)
        assert "from which reordering may stray" in again.stderr


def test_a_rewrite_that_assumes_finite_numbers_gets_them():
    arguments = "%r = stablehlo.subtract %x, %x : T", "subtract", lambda b, x, _: b.full([4], 0, b.tensor(x).dtype)
    assert verdict_of(*arguments, lambda op: Contract(assumes_finite=True), "tensor<4xf32>").outcome == "agrees"
    assert verdict_of(*arguments, type_="tensor<4xf32>").outcome == "differs"


def test_assuming_finite_numbers_does_not_excuse_an_infinity_out_of_nowhere():
    def build(b, x, y):
        return b.pad(by_negation(b, x, y)[1:], np.inf, 0, low=1)

    arguments = "%r = stablehlo.subtract %x, %y : T", "subtract", build, lambda op: Contract(assumes_finite=True)
    assert verdict_of(*arguments, "tensor<4xf32>").outcome == "differs"


@pytest.mark.parametrize(
    ("compute", "outcome"), [(np.subtract, "agrees"), (np.add, "differs"), (np.linalg.solve, "unchecked")]
)
def test_a_numpy_reference_stands_in_for_the_op(compute, outcome, tmp_path):
    def between_casts(b, *operands):
        lhs, rhs = (b.create("stablehlo.convert", [value], [value.type]).result for value in operands)
        return b.create("stablehlo.convert", [by_negation(b, lhs, rhs)], [lhs.type]).result

    def contract(op):
        return Contract(reference=Reference(tuple(op.operands), lambda x, y: [compute(x, y)]))

    verdict = verdict_of("%r = stablehlo.subtract %x, %y : T", "subtract", between_casts, contract)
    assert verdict.outcome == outcome
    if outcome == "differs":
        write_reproducers(tmp_path, verdict.differences, Settings())
        assert subprocess.run(["sh", tmp_path / "reproduce.sh"], check=False).returncode == 3


@pytest.mark.parametrize(
    ("factor", "sum_in", "outcome"),
    [(2, "f32", "agrees"), (2.001, "f32", "differs"), (np.inf, "f32", "differs"), (2, "bf16", "differs")],
)
def test_a_replacement_that_reorders_is_still_held_to_its_reference(factor, sum_in, outcome):
    def between_casts(b, *operands):
        lhs, rhs = (b.tensor(b.create("stablehlo.convert", [value], [value.type]).result) for value in operands)
        total = (lhs + rhs * -factor).astype(dtype_named(sum_in)).astype(lhs.dtype)
        return b.create("stablehlo.convert", [total], [lhs.value.type]).result

    def contract(op):
        return Contract(reorders_floats=True, reference=Reference(tuple(op.operands), lambda x, y: [x - y - y]))

    arguments = "%r = stablehlo.subtract %x, %y : T", "subtract", between_casts, contract, "tensor<4xf32>"
    assert verdict_of(*arguments).outcome == outcome


@pytest.mark.parametrize(("order", "summary"), [(1, "1 equal op for op"), (-1, "could not check")])
def test_an_inlined_call_needs_no_run(order, summary):
    def inlined(b, *operands):
        function = function_named("f", operands[0].owner.owner)
        return b.inline(body_of(function), operands[::order])[0]

    more = """func.func private @f(%a: T, %b: T) -> T {
      %c = stablehlo.custom_call @kernel(%a, %b) : (T, T) -> T  return %c : T }"""
    assert summary in str(verdict_of("%r = call @f(%x, %y) : (T, T) -> T", "func.call", inlined, more=more))


@pytest.mark.parametrize(
    ("rows", "bits", "outcome"), [(40_000, 16, "differs"), (40_000, 32, "agrees"), (10**9, 32, "unchecked")]
)
def test_a_smaller_instance_keeps_the_size_that_an_index_runs_along(rows, bits, outcome):
    class Narrow(Pattern):
        root = "stablehlo.dynamic_slice"

        def concerns(self, op):
            return element_type(op.operands[1]).bits == 64

        def match(self, op):
            return op

        def rewrite(self, op, b):
            table, row, _ = map(b.tensor, op.operands)
            row = b.clamp(0, row, table.shape[0] - 1).astype(integer_type(bits))
            return [b.dynamic_slice(table, [row, 0], [1, table.shape[1]])]

    table, row = f"tensor<{rows}x9000xi8>", "tensor<1x9000xi8>"
    module = read_module(
        source_from(f"""func.func @main(%t: {table}, %i: tensor<i64>) -> {row} {{
          %z = stablehlo.constant dense<0> : tensor<i64>
          %r = stablehlo.dynamic_slice %t, %i, %z, sizes = [1, 9000] : ({table}, tensor<i64>, tensor<i64>) -> {row}
          return %r : {row} }}""")
    )
    checker = RewriteChecker(Settings(trials=4))
    Driver("trial", observer=checker).apply(module.operation, [Narrow()])
    assert checker.verdict().outcome == outcome


LARGE = {"type_": "tensor<1000x1000xf32>", "trials": 8}


def test_a_large_rewrite_runs_on_xla():
    body = "%r = stablehlo.subtract %x, %y : T"
    assert "1 equal on XLA" in str(verdict_of(body, "subtract", by_negation, **LARGE))
    loses_a_sign = verdict_of(body, "subtract", lambda b, x, y: by_negation(b, x, y) + 0, **LARGE)
    assert "differs on XLA" in str(loses_a_sign)


def test_without_jax_a_large_rewrite_is_checked_small(monkeypatch):
    monkeypatch.setattr(planning, "_has_jax", lambda: False)
    verdict = verdict_of("%r = stablehlo.subtract %x, %y : T", "subtract", by_negation, type_="tensor<3000x3000xf32>")
    assert "1 equal as a smaller instance" in str(verdict)
