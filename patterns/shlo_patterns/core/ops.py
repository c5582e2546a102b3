"""The names of StableHLO's and CHLO's ops, grouped by what the ops do, and the identity elements of those that fold."""

import math

from shlo_patterns.core.tensor import Scalar
from shlo_patterns.core.types import DType


def op_names(names: str, dialect: str = "stablehlo") -> frozenset[str]:
    return frozenset(f"{dialect}.{name}" for name in names.split())


ELEMENTWISE = op_names(
    """abs add and atan2 cbrt ceil clamp compare complex convert cosine count_leading_zeros divide exp2 exponential
    exponential_minus_one floor fma imag is_finite log log2 log_plus_one logistic maximum minimum multiply negate
    not or popcnt power real reduce_precision remainder round_nearest_afz round_nearest_even rsqrt select shift_left
    shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan tanh xor"""
)
CHLO_ELEMENTWISE = op_names(
    """acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf
    lgamma mulhi next_after polygamma sinh square tan zeta""",
    "chlo",
)
CONSTANTS = frozenset(("stablehlo.constant", "chlo.constant", "arith.constant"))
LOOPS = frozenset(("stablehlo.while", "chlo.scan"))
BRANCHES = ("stablehlo.case", "stablehlo.if")
SPREADS = ("stablehlo.broadcast_in_dim", "stablehlo.reshape")
"""Ops that only give the elements of their operand another shape, and may repeat them to fill it."""
MOVES = op_names("broadcast_in_dim concatenate pad reshape reverse slice transpose")
"""Ops that copy elements of their operands to places that are known at compile time."""
MOVED_OPERANDS: dict[str, slice] = {
    **dict.fromkeys(MOVES, slice(None)),
    "stablehlo.dynamic_slice": slice(1),
    "stablehlo.dynamic_update_slice": slice(2),
    "stablehlo.gather": slice(1),
    "stablehlo.select": slice(1, 3),
}
"""For each op that only copies elements, the operands that it copies from. The others are indices or a predicate."""
SHARDING_IDENTITIES = op_names("data_flow_edge propagation_barrier reshard sharding_constraint", "sdy")
MHLO_IDENTITIES = op_names("add_dependency copy domain", "mhlo")
"""Ops of XLA's own that give their first operand back. StableHLO has none like them."""
IDENTITY_CALLS = (
    *("Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToDevice", "MoveToHost", "xla_mark_tensor"),
    *("xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier"),
)
"""The targets of the custom calls that give their operand back."""
REMARK_CALLS = ("shape_assertion", "xla.sdy.ShardingGroup")
"""The targets of the custom calls that only state something about their operands."""
COPIED_OPERANDS = {
    **MOVED_OPERANDS,
    **dict.fromkeys(SHARDING_IDENTITIES, slice(1)),
    **dict.fromkeys(
        op_names(
            """broadcast dynamic_broadcast_in_dim dynamic_gather dynamic_reshape real_dynamic_slice set_dimension_size
            torch_index_select"""
        ),
        slice(1),
    ),
    "stablehlo.dynamic_pad": slice(2),
}
"""`MOVED_OPERANDS`, with the other spellings of those ops and with the ops on dynamic shapes."""
EFFECTFUL = op_names(
    """after_all all_gather all_reduce all_to_all async_done async_start collective_broadcast collective_permute
    collective_reduce composite cross-replica-sum custom_call infeed outfeed recv reduce_scatter rng send"""
)
"""Ops that act on the world, wait for other devices, or run code that we cannot see."""

_OTHERS = op_names(
    """batch_norm_grad batch_norm_inference batch_norm_training bitcast_convert broadcast case cholesky convolution
    create_token dot dot_general dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota dynamic_pad
    dynamic_reshape einsum fft get_dimension_size get_tuple_element if iota map optimization_barrier partition_id
    real_dynamic_slice reduce reduce_window replica_id rng_bit_generator scatter select_and_scatter
    set_dimension_size sort torch_index_select triangular_solve tuple unary_einsum uniform_dequantize
    uniform_quantize"""
) | op_names(
    """_asin_acos_kernel broadcast_add broadcast_and broadcast_atan2 broadcast_compare broadcast_complex
    broadcast_divide broadcast_maximum broadcast_minimum broadcast_multiply broadcast_next_after broadcast_or
    broadcast_polygamma broadcast_power broadcast_remainder broadcast_select broadcast_shift_left
    broadcast_shift_right_arithmetic broadcast_shift_right_logical broadcast_subtract broadcast_xor broadcast_zeta
    constant_like ragged_dot top_k""",
    "chlo",
)
ALL_OPS = _OTHERS.union(ELEMENTWISE, CHLO_ELEMENTWISE, CONSTANTS, LOOPS, MOVED_OPERANDS, EFFECTFUL, ["func.call"])
"""Every op that computes something, up to StableHLO 1.25. The bindings cannot list them."""


def identity_of(kind: str | None, dtype: DType) -> Scalar:
    """The identity element of the op `stablehlo.<kind>`. For a sum of floats it is -0, since 0 + -0 is 0."""
    inexact = dtype.real.is_float
    low, high = (-math.inf, math.inf) if inexact else dtype.limits
    zero = complex(-0.0, -0.0) if dtype.is_complex else -0.0 if inexact else 0
    identities = {"multiply": 1, "maximum": low, "minimum": high, "and": -1 if low < 0 else high}
    return identities.get(kind or "", zero)
