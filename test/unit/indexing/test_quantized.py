"""Gathers and assigning scatters move quantized elements."""

import numpy as np
import pytest
from unit.indexing.test_annotations import ROWS
from unit.indexing.test_budgets import gradient, lookup

from support import assert_same_bits, interpret, op_names, rewritten, tool

QUANTIZED = "!quant.uniform<i8:f32, 0.3:3>"


@pytest.mark.parametrize("lacking", ["remainder", "bitcast_convert"])
@pytest.mark.parametrize("kind", ["gather", "scatter"])
def test_quantized_elements_are_moved(kind, lacking):
    text, table, indices = lookup(256, 1, 3, QUANTIZED), np.arange(-128, 128, dtype=np.int8)[:, None], [0, 255, 77]
    inputs, expected = [table, indices], table[indices]
    if kind == "scatter":
        x, u, scalar = (f"tensor<{shape}{QUANTIZED}>" for shape in ("256x1x", "3x1x", ""))
        text = f"""func.func @main(%x: {x}, %i: tensor<3xi32>, %u: {u}) -> {x} {{
          %r = "stablehlo.scatter"(%x, %i, %u) ({{ ^bb0(%old: {scalar}, %new: {scalar}):
            stablehlo.return %new : {scalar} }}) {{{ROWS}}} : ({x}, tensor<3xi32>, {u}) -> {x}
          return %r : {x} }}"""
        inputs, expected = [table, indices, table[:3]], table.copy()
        expected[indices] = table[:3]
    after, _ = rewritten(text, f"legalize{{illegal={kind},{lacking}}}")
    assert f"stablehlo.{kind}" not in op_names(after) and "!quant.uniform" in after.partition("->")[2]
    as_integers, _ = rewritten(after, "func.func(stablehlo-legalize-quant-to-math)")
    assert_same_bits(interpret(as_integers, *inputs)[0], expected)


def test_a_quantized_sum_is_refused():
    run = tool("--legalize=illegal=scatter", stdin=gradient(4, 2, 3).replace("f32", QUANTIZED))
    assert run.status == 1 and "it computes with quantized elements" in run.stderr
