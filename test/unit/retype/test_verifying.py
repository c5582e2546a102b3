"""`--verify` judges narrowed modules on values that fit, and across their changed signatures."""

import numpy as np
import pytest
from retype_support import module, one_op

from shlo_patterns.retype import narrowing
from support import rewritten, tool

WIDE = "tensor<6xi64>"
PROGRAM = module(
    [WIDE, "tensor<6xf32>"],
    "tensor<i64>",
    f"""%limit = stablehlo.constant dense<{2**63 - 1}> : tensor<i64>
    %square = stablehlo.multiply %a, %a : {WIDE}
    %whole = stablehlo.convert %b : (tensor<6xf32>) -> {WIDE}
    %part = stablehlo.divide %square, %whole : {WIDE}
    %r = stablehlo.reduce(%part init: %limit) applies stablehlo.minimum across dimensions = [0]
        : ({WIDE}, tensor<i64>) -> tensor<i64>""",
)
FEW = "--verify-trials=40"


@pytest.mark.parametrize("mode", ["--verify", "--verify=module"])
def test_narrowing_agrees(mode):
    result = tool("-", "--legalize=illegal=i64", mode, FEW, stdin=PROGRAM)
    assert result.status == 0, result.stderr
    assert "narrow signatures and carries" in result.stderr


@pytest.mark.parametrize("mode", ["--verify", "--verify=module"])
def test_a_wrong_narrowing_differs(mode, monkeypatch):
    monkeypatch.setattr(narrowing, "_with_upper_half", lambda b, name, x: b.elementwise(name, x))
    assert tool("-", "--legalize=illegal=i64", mode, stdin=one_op("popcnt", [WIDE], WIDE)).status == 3


@pytest.mark.parametrize(("largest", "status"), [(46_340, 0), (46_341, 3)])
def test_given_inputs_show_whether_they_fit(largest, status, tmp_path):
    np.savez(tmp_path / "x.npz", in0=np.full(6, largest), in1=np.full(6, largest))
    text = one_op("multiply", [WIDE] * 2, WIDE)
    result = tool("-", "--legalize=illegal=i64", "--verify", f"--inputs={tmp_path / 'x.npz'}", stdin=text)
    assert result.status == status, result.stderr


@pytest.mark.parametrize(("dtype", "options"), [("i64", ""), ("ui32", ",i64"), ("ui8", " max-rank=2"), ("f16", "")])
def test_modules_compare_across_a_changed_signature(dtype, options, tmp_path):
    type_ = f"tensor<2x2x3x{dtype}>"
    (tmp_path / "before.mlir").write_text(text := one_op("add", [type_] * 2, type_))
    after, _ = rewritten(text, f"legalize{{illegal={dtype}{options}}}")
    flags = f"--verify-against={tmp_path / 'before.mlir'}", FEW
    assert tool("-", *flags, stdin=after).status == 0
    assert tool("-", *flags, stdin=after.replace("stablehlo.add", "stablehlo.subtract", 1)).status == 3


def test_a_wider_result_that_does_not_wrap_differs(tmp_path):
    (tmp_path / "before.mlir").write_text(text := one_op("add", ["tensor<4xi8>"] * 2, "tensor<4xi8>"))
    assert tool("-", f"--verify-against={tmp_path / 'before.mlir'}", stdin=text.replace("i8", "i32")).status == 3
