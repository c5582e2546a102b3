"""Indexing on targets that lack bit ops, or whose matrix products are narrow."""

import random
import re

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from unit.indexing.cases import NO_BIT_OPS, check, draw_gather, draw_scatter, values
from unit.indexing.test_budgets import gradient, lookup
from unit.indexing.test_random_ops import NO_INDEXING, any_plan, randoms

from support import assert_same_bits, interpret, rewritten, run_on_xla, tool

ILLEGAL = f"illegal={','.join(NO_INDEXING)}"


def with_bf16_products(text):
    """The module as a back end computes it that rounds the operands of each product to bf16."""

    def rounded(dot):
        name, lhs, rhs, rest, lhs_type, rhs_type = dot.groups()
        lines = [
            f"%{side}_{name} = stablehlo.reduce_precision {value}, format = e8m7 : {type_}"
            for side, value, type_ in [("lhs", lhs, lhs_type), ("rhs", rhs, rhs_type)]
        ]
        product = f"stablehlo.dot_general %lhs_{name}, %rhs_{name},{rest}: ({lhs_type}, {rhs_type})"
        return f"{' '.join(lines)} %{name} = {product}"

    text, count = re.subn(r"%(\w+) = stablehlo.dot_general (%\w+), (%\w+),(.*): \((\S+), (\S+)\)", rounded, text)
    assert count == text.count("dot_general")
    return text


@pytest.mark.parametrize("draw", [draw_gather, draw_scatter])
@settings(max_examples=80)
@given(rng=randoms)
def test_every_plan_keeps_every_bit(draw, rng):
    case = draw(rng, constant=False)
    assume(not re.search("and|or ", case.computation))
    lacking = rng.choice([NO_BIT_OPS, NO_BIT_OPS, f"{NO_BIT_OPS},dot_general", "dot_general:f64"])
    precision = rng.choice(["highest", "bf16"])
    evaluate = interpret if precision == "highest" else lambda text, *xs: interpret(with_bf16_products(text), *xs)
    with any_plan(rng):
        passes = f"legalize{{{ILLEGAL},{lacking} dot-precision={precision}}}"
        check(case, passes, rng, gone=NO_INDEXING, evaluate=evaluate)


@pytest.mark.parametrize("method", ["add", "max", "min"])
def test_long_reductions_keep_nan_and_zeros_on_xla(method):
    rng = np.random.default_rng(0)
    table, indices = rng.choice(np.float32([0, -0.0, 2]), (600, 4)), rng.integers(0, 640, 1500, np.int32)
    updates = rng.choice(np.float32([0, -0.0, -0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]), (1500, 4))
    text = jax.jit(lambda x, i, u: getattr(x.at[i], method)(u)).lower(table, indices, updates).as_text()
    after, [remark] = rewritten(text, f"legalize{{{ILLEGAL},{NO_BIT_OPS} dot-precision=bf16}}")
    assert remark.message.startswith("onehot")
    assert_same_bits(run_on_xla(after, table, indices, updates)[0], interpret(text, table, indices, updates)[0])


@pytest.mark.parametrize("element", ["f32", "bf16", "i32"])
@pytest.mark.parametrize("precision", ["highest", "bf16"])
@pytest.mark.parametrize("lacking", [NO_BIT_OPS, "remainder"])
def test_a_large_lookup_on_xla(element, precision, lacking):
    text = lookup(900, 8, 3000, element)
    after, _ = rewritten(text, f"legalize{{{ILLEGAL},{lacking} dot-precision={precision}}}")
    assert ("dot_general" in after) != (element == "f32" and precision == "bf16" and lacking == NO_BIT_OPS)
    table, indices = values(random.Random(0), (900, 8), element), np.arange(-9, 2991, dtype=np.int32) % 911 - 3
    if element != "i32":
        table[(table != 0) & (abs(table) < 2.0**-126)] = 1  # XLA flushes subnormals in a product.
    after = with_bf16_products(after) if precision == "bf16" else after
    assert_same_bits(run_on_xla(after, table, indices)[0], table[indices.clip(0, 899)])


@pytest.mark.parametrize("make", [lookup, gradient])
def test_an_inexact_product_needs_the_option_and_then_warns(make):
    text, flag = make(50257, 1024, 16384), f"--legalize={ILLEGAL},{NO_BIT_OPS} dot-precision=bf16"
    refused, accepted = tool(flag, stdin=text), tool(f"{flag} allow-inexact=true", stdin=text)
    assert refused.status == 1 and "allow-inexact=true" in refused.stderr
    assert accepted.status == 0 and "rounds the elements to bf16" in accepted.stderr


def test_work_out_of_all_proportion_gets_a_warning_with_the_figure():
    run = tool(f"--legalize={ILLEGAL}", stdin=lookup(50257, 1024, 24000))
    assert run.status == 0
    assert "onehot needs 2.5e+12 multiply-adds to move 24,576,000 elements" in run.stderr
    assert "warning" not in tool(f"--legalize={ILLEGAL}", stdin=lookup(732, 12, 38809)).stderr


def test_a_scatter_goes_before_the_illegal_op_in_its_body():
    text = gradient(4, 2, 3).replace("f32", "i32").replace("stablehlo.add %arg3", "stablehlo.xor %arg3")
    after, remarks = rewritten(text, f"legalize{{{ILLEGAL},{NO_BIT_OPS}}}")
    assert "stablehlo.xor" in text and remarks[0].op == "stablehlo.scatter"
    inputs = np.arange(8).reshape(4, 2), np.arange(-3, 3).reshape(3, 2), [3, 0, 3]
    assert_same_bits(interpret(after, *inputs)[0], interpret(text, *inputs)[0])
