"""fmod, remainder and the rounded quotients, bit for bit against eager PyTorch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_support import (
    FLOATS,
    INTEGERS,
    assert_matches_eager,
    eager,
    exported,
    few_examples,
    lowered,
    module_of,
    rngs,
    to_torch,
)

from shlo_passes import apply, rewrite
from support import assert_same_bits, interpret, op_names, run_on_xla

pytestmark = pytest.mark.slow

dtypes = st.sampled_from([*FLOATS, *INTEGERS])
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 6.0, -6.0, 3.0, 0.1, -0.1, 1.0]


def operand(rng, shape, dtype, divisor=False):
    if dtype in FLOATS:  # The exponents keep x / y finite in every type.
        numbers = rng.choice([-1, 1], shape) * 2 ** rng.uniform(-6, 8, shape)
        return np.where(rng.random(shape) < 0.3, rng.choice(SPECIAL, shape), numbers).astype(dtype)
    numbers = np.asarray(rng.integers(1, 127, shape) * rng.choice([-1, 1], shape))
    return numbers.astype(dtype) if divisor else np.asarray(numbers * rng.choice([0, 1, 97], shape)).astype(dtype)


@few_examples
@given(rngs(), st.sampled_from(["fmod", "remainder"]), dtypes, dtypes, st.booleans())
def test_tensors_promote_and_broadcast(rng, name, lhs_type, rhs_type, dynamic):
    lhs_shape, rhs_shape = [((5, 1), (7,)), ((40,), ()), ((), (40,)), ((3, 4), (3, 4))][rng.integers(4)]
    lhs, rhs = operand(rng, lhs_shape, lhs_type), operand(rng, rhs_shape, rhs_type, divisor=True)
    assert_matches_eager(f"{name}.Tensor", lhs, rhs, dynamic=dynamic)


@few_examples
@given(rngs(), dtypes, st.sampled_from([3, -7, 100, 2.5, -0.1, 1 / 3]))
def test_scalars_on_either_side(rng, dtype, scalar):
    for op in ("fmod.Scalar", "remainder.Scalar"):
        assert_matches_eager(op, operand(rng, (40,), dtype), scalar)
    assert_matches_eager("remainder.Scalar_Tensor", scalar, operand(rng, (40,), dtype, divisor=True))


@few_examples
@given(rngs(), st.sampled_from([np.float32, np.float64, *INTEGERS]), st.sampled_from(["floor", "trunc"]))
def test_rounded_quotients(rng, dtype, mode):
    lhs, rhs = operand(rng, (6, 1), dtype), operand(rng, (7,), dtype, divisor=True)
    assert_matches_eager("div.Tensor_mode", lhs, rhs, mode)


def test_wide_integers_keep_their_digits():
    lhs, rhs = np.array([2**62 + 1, -(2**62) - 1, -(2**63)]), np.array([3, 2**31 + 1, 7])
    for op in ("fmod.Tensor", "remainder.Tensor", "floor_divide"):
        assert_matches_eager(op, lhs, rhs)


def test_an_overflowing_quotient_follows_c():
    lhs, rhs = np.full(32, 3e38, np.float32), np.full(32, 1e-30, np.float32)
    assert_matches_eager("fmod.Tensor", lhs, rhs, expected=[np.fmod(lhs, rhs)])


def test_a_dynamic_size_may_be_one_and_broadcast():
    pair = np.ones(2, np.float32)
    text, _ = module_of("remainder.Tensor", [pair, pair], [pair], dynamic=True)
    [result] = interpret(lowered(text), np.array([7], np.float32), np.array([2, -4, 5], np.float32))
    assert result.tolist() == [1, -1, 2]


def test_xla_sees_the_sign_of_a_subnormal():
    lhs, rhs = np.array([-1e-40, 1e-40, -6], np.float32), np.array([3, -3, 3], np.float32)
    expected = eager("remainder.Tensor", lhs, rhs)
    text, _ = module_of("remainder.Tensor", [lhs, rhs], expected)
    assert_same_bits(run_on_xla(lowered(text), lhs, rhs)[0], expected[0])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_the_short_formula_stays_in_torch_and_lowers_to_tosa(dtype):
    import torch
    from torch_mlir import compiler_utils

    from shlo_passes.toolchain.reading import read_module
    from shlo_passes.toolchain.source import source_from

    lhs, rhs = np.array([7, -7, 7, -7], dtype), np.array([2, 2, -4, -4], dtype)
    text = exported(torch.fmod, *to_torch([lhs, rhs]))
    short = rewrite(text, "decompose-fmod{mode=fast}")
    assert ("torch.aten.trunc" in op_names(short)) == (dtype is np.float32)
    assert interpret(lowered(short), lhs, rhs)[0].tolist() == [1, -1, 3, -3]

    module = read_module(source_from(short))
    apply(module, "torchdynamo-export-to-torch-backend-pipeline")
    compiler_utils.lower_mlir_module(False, compiler_utils.OutputType.TOSA, module)
    assert "tosa.sub" in str(module)
    assert "torch." not in str(module)
