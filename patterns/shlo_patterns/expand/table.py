"""The expansions. Where several have one root, the first that can be made legal is taken."""

from collections.abc import Sequence
from typing import Any

from shlo_patterns.core.pattern import Pattern, roots_of
from shlo_patterns.expand.argmax import ExpandArgmax
from shlo_patterns.expand.atan2 import ExpandAtan2
from shlo_patterns.expand.batch_norm import ExpandBatchNorm
from shlo_patterns.expand.bit_counts import ExpandLeadingZeros, ExpandPopcnt
from shlo_patterns.expand.bitwise import ExpandBitwise
from shlo_patterns.expand.broadcast import ExpandBroadcast
from shlo_patterns.expand.call import InlineCall
from shlo_patterns.expand.captures import ExpandCaptures
from shlo_patterns.expand.carries import ExpandCarries
from shlo_patterns.expand.case import ExpandCase, FlattenBody
from shlo_patterns.expand.cbrt import ExpandCbrt
from shlo_patterns.expand.clamp import ExpandClamp, ExpandExtremum
from shlo_patterns.expand.compare import ExpandTotalOrder
from shlo_patterns.expand.convolution import ExpandConvolution
from shlo_patterns.expand.copies import ExpandCopies
from shlo_patterns.expand.divide import ExpandLeastQuotient
from shlo_patterns.expand.dot import ExpandDot
from shlo_patterns.expand.dynamic_convolution import ExpandDynamicConvolution
from shlo_patterns.expand.dynamic_ops import ExpandDynamicOp
from shlo_patterns.expand.dynamic_windows import ExpandDynamicWindow, ExpandWindowOfDynamicShape
from shlo_patterns.expand.elementwise_spellings import ExpandElementwiseSpelling
from shlo_patterns.expand.empty import ExpandEmpty
from shlo_patterns.expand.epsilons import ExpandLogOfZero, ExpandRsqrt
from shlo_patterns.expand.expansion import Expansion
from shlo_patterns.expand.flat_branches import ChainBranches, IsolateBranches
from shlo_patterns.expand.flat_compare import FlattenCompare
from shlo_patterns.expand.flat_power import ExpandPowerOfMatrices
from shlo_patterns.expand.fma import ExpandFma
from shlo_patterns.expand.fresh_operands import CopyViews
from shlo_patterns.expand.hidden_constants import HideConstant, HideEmptyResults, HideOperand
from shlo_patterns.expand.idle_bitcast import RemoveIdleBitcast
from shlo_patterns.expand.index_select import ExpandIndexSelect
from shlo_patterns.expand.iota import ExpandIota
from shlo_patterns.expand.logic import ExpandLogic
from shlo_patterns.expand.lone_windows import ExpandLoneWindow
from shlo_patterns.expand.map import ExpandMap
from shlo_patterns.expand.nan_guards import GuardConvolution, GuardExponential, GuardExtreme, GuardReduce, GuardWindows
from shlo_patterns.expand.native import ExpandNatively
from shlo_patterns.expand.near_zero import ExpandNearZero
from shlo_patterns.expand.next_after import ExpandNextAfter
from shlo_patterns.expand.operand_ranges import ClampLogit, ClampShift, GuardDivisor, Saturate, SplitRadicand
from shlo_patterns.expand.optimization_barrier import RemoveBarrier
from shlo_patterns.expand.outlining import OutlineLoop
from shlo_patterns.expand.pad import ExpandPad
from shlo_patterns.expand.power import ExpandPower
from shlo_patterns.expand.reduce import ExpandReduce
from shlo_patterns.expand.reduce_precision import ExpandReducePrecision
from shlo_patterns.expand.reduce_window import ExpandReduceWindow
from shlo_patterns.expand.reverse import ExpandReverse
from shlo_patterns.expand.rounding import ExpandRounding
from shlo_patterns.expand.rounding_first import RoundBeforeConverting
from shlo_patterns.expand.scalar_reshape import ExpandScalarReshape
from shlo_patterns.expand.select_and_scatter import ExpandSelectAndScatter
from shlo_patterns.expand.shifts import ExpandShift
from shlo_patterns.expand.sign import ExpandSign
from shlo_patterns.expand.signed_zeros import GuardZero
from shlo_patterns.expand.sort import ExpandSort
from shlo_patterns.expand.symbolic import ExpandRefining, ExpandStretching
from shlo_patterns.expand.top_k import ExpandTopK
from shlo_patterns.expand.transpose import ExpandTranspose
from shlo_patterns.expand.trigonometry import ExpandTrigonometry
from shlo_patterns.target.budget import Budget
from shlo_patterns.target.target import Target

_EXPANSIONS: Sequence[type[Expansion]] = (
    ExpandEmpty,
    ExpandCopies,
    ExpandRefining,
    ExpandStretching,
    GuardZero,
    SplitRadicand,
    GuardExtreme,
    GuardExponential,
    GuardReduce,
    GuardWindows,
    GuardDivisor,
    ClampShift,
    ClampLogit,
    Saturate,
    HideConstant,
    HideOperand,
    CopyViews,
    FlattenCompare,
    GuardConvolution,
    RemoveIdleBitcast,
    HideEmptyResults,
    ExpandNearZero,
    ExpandFma,
    ChainBranches,
    ExpandArgmax,
    ExpandReduce,
    RoundBeforeConverting,
    ExpandLoneWindow,
    ExpandWindowOfDynamicShape,
    ExpandDynamicWindow,
    ExpandReduceWindow,
    ExpandSelectAndScatter,
    ExpandSort,
    ExpandTopK,
    ExpandDynamicConvolution,
    ExpandBatchNorm,
    ExpandConvolution,
    ExpandDot,
    ExpandPad,
    ExpandReverse,
    ExpandBroadcast,
    ExpandTranspose,
    ExpandIota,
    ExpandMap,
    FlattenBody,
    ExpandCarries,
    ExpandCaptures,
    ExpandCase,
    IsolateBranches,
    ExpandLogic,
    ExpandBitwise,
    ExpandShift,
    ExpandPopcnt,
    ExpandLeadingZeros,
    ExpandTotalOrder,
    ExpandClamp,
    ExpandExtremum,
    ExpandRounding,
    ExpandReducePrecision,
    ExpandSign,
    ExpandCbrt,
    ExpandAtan2,
    ExpandLogOfZero,
    ExpandRsqrt,
    ExpandPowerOfMatrices,
    ExpandLeastQuotient,
    ExpandScalarReshape,
    ExpandPower,
    ExpandTrigonometry,
    ExpandElementwiseSpelling,
    ExpandIndexSelect,
    ExpandDynamicOp,
)


def expansion_patterns(target: Target, budget: Budget) -> list[Pattern[Any]]:
    """The expansions of the ops that may be illegal. Without the others, the driver need not stop at every `add`."""
    patterns: list[Pattern[Any]] = [expansion(target, budget) for expansion in _EXPANSIONS]
    patterns += [InlineCall(), OutlineLoop(target), RemoveBarrier(), ExpandNatively(), ExpandNextAfter(target, budget)]
    return [p for p in patterns if any(root.startswith("chlo.") or target.rules_for(root) for root in roots_of(p))]
