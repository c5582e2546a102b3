"""The order in which `--legalize` changes types and ranks, around its other lowerings."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shlo_patterns.core.calls import cached_symbols
from shlo_patterns.core.driver import Driver, Reasons
from shlo_patterns.core.host import Operation, Type, host_of
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.stated_ranges import stated_ranges
from shlo_patterns.core.types import F64, I64, plain_dtype, with_element_type
from shlo_patterns.core.walking import values_in, walk
from shlo_patterns.legalize.bridges import cancel_bridges, is_bridge, unmark_bridges, unmark_joints
from shlo_patterns.legalize.check import identity
from shlo_patterns.legalize.layouts import drop_stale_layouts
from shlo_patterns.legalize.legalizer import Legalizer
from shlo_patterns.legalize.signatures import CARRIERS, describe_changes, public_signatures, retype_carriers
from shlo_patterns.retype.dots import ExpandIntegerDot
from shlo_patterns.retype.lossless_floats import narrow_losslessly
from shlo_patterns.retype.merging import leading_merged
from shlo_patterns.retype.narrowing import NarrowIndices
from shlo_patterns.retype.ranks import LowerRank
from shlo_patterns.retype.rebuilding import dtypes_of, is_sharded
from shlo_patterns.retype.substitutes import NARROWER, substitutes
from shlo_patterns.retype.widening import Widen
from shlo_patterns.target.rules import Rule, names_of_type
from shlo_patterns.target.target import Target, tensors_in

Patterns = Sequence[Pattern[Any]]


class Retyping:
    """Runs the legalizer on a module whose target limits element types or ranks.

    Narrowing goes first, while the loops and calls that its proofs follow are as the user wrote them. Pairs of words
    follow the loops, since a recurrence is recognized by its arithmetic. Widening and merging of dimensions are
    lowerings like any other.
    """

    def __init__(self, module: Operation, driver: Driver, target: Target, narrows_f64: bool, narrows_i64: bool) -> None:
        self._module, self._driver, self._target = module, driver, target
        self._on_request = {dtype for dtype, is_asked in ((F64, narrows_f64), (I64, narrows_i64)) if is_asked}
        self._named = {rule.type for rule in target.rules}
        self._substitutes = functools.cache(functools.partial(substitutes, target))
        self.patterns: Patterns = [
            LowerRank(target),
            NarrowIndices(target),
            ExpandIntegerDot(target),
            Widen(target, self._substitutes),
        ]
        self._reshapes_wait_above = self._max_rank = math.inf if target.max_rank is None else target.max_rank

    def run(self, legalizer: Legalizer, phases: Sequence[Patterns]) -> None:
        """`legalizer` must know our `patterns` and `is_deferred`. Our patterns join the last of the `phases`."""
        module, driver = self._module, self._driver
        signatures = public_signatures(module)
        if F64.name in self._named and narrow_losslessly(module, self._target):
            driver.note_edit("narrow the f64 that no result needs", module)
        left_wide, last = self._run_early_phases(legalizer, phases), phases[-1]
        driver.apply(module, [*last, *self.patterns], legalizer)
        edits, has_bridges = len(driver.journal.edits), any(map(is_bridge, walk(module)))
        if self._target.max_rank is not None:
            all_signatures = [
                (op, op.attributes["function_type"].value) for op in walk(module) if op.name == "func.func"
            ]
            self._retype_carriers("merge dimensions in signatures and carries", _at_legal_rank)
            self._cancel_bridges()
            for function, signature in all_signatures:
                drop_stale_layouts(function, signature)
            # A reshape is judged only now that it has its final rank.
            self._reshapes_wait_above = math.inf
            with cached_symbols():
                is_left = any(op.name == "stablehlo.reshape" and self._target.why_illegal(op) for op in walk(module))
            if is_left:
                driver.apply(module, [*last, *self.patterns], legalizer)
        self._retype_carriers("widen signatures and carries", self._widened)
        self._settle()
        # Where bridges have gone, ops are neighbours that were not before.
        with cached_symbols():
            ops = walk(module) if has_bridges or len(driver.journal.edits) > edits else []
            untried = [op for op in ops if identity(op) not in legalizer.reasons]
            has_new_forms = any(rule.form or rule.trait for op in untried for rule in self._target.why_illegal(op))
        if has_new_forms:
            driver.apply(module, [*last, *self.patterns], legalizer)
            self._settle()
        for key, reasons in left_wide.items():
            legalizer.reasons[key] = reasons + legalizer.reasons.get(key, [])
        for function, signature in signatures:
            if changes := describe_changes(function, signature, functools.partial(self._note, stated_ranges(function))):
                driver.warn(changes, function)

    def _run_early_phases(self, legalizer: Legalizer, phases: Sequence[Patterns]) -> Mapping[int, Reasons]:
        """Runs all phases but the last, and takes out 64-bit types around them. Says why ops still have those."""
        module, driver, early = self._module, self._driver, list(filter(None, phases[:-1]))
        types = {value.type for op in walk(module) for value in values_in(op)}
        if not any(dtype in NARROWER for type_ in types for dtype in dtypes_of(type_)):
            for patterns in early:
                driver.apply(module, patterns, legalizer)
            return {}
        from shlo_patterns.retype.wide_types import WideTypes

        wide_types = WideTypes(module, driver, legalizer, self._on_request)
        wide_types.narrow()
        for patterns in early:
            driver.apply(module, patterns, wide_types.before_pairs())
        wide_types.split([*itertools.chain(*phases)])
        return wide_types.reasons

    def _note(self, ranges: Mapping[int, tuple[int, int]], role: str, number: int, old: Type, new: Type) -> str:
        """What a caller must know about one argument or result."""
        before, after = (plain_dtype(type_) for type_ in (old, new))
        if before is None or after is None or old.shape != new.shape:
            return f"now {new} for {old}"
        if before.is_integer and after.bits < before.bits and (role == "argument" or I64 in self._on_request):
            stated = ranges.get(number) if role == "argument" else None
            return f"now {after} for {before} and must {'be from {} to {}'.format(*stated) if stated else 'fit'}"
        if after.bits == before.bits or (before.name, after.name) == ("ui64", "i32"):
            return f"now {after} for {before}, with the same bits"
        return f"now {after} for {before}"

    def is_deferred(self, op: Operation, rule: Rule) -> bool:
        """Whether `run` sees to a broken rule later, by editing signatures and carries or by joining bridges."""
        if op.name == "stablehlo.reshape" and (rule.is_about_tensors or rule.trait == "empty"):
            return any(type_.rank > self._reshapes_wait_above for type_ in tensors_in(op))
        if rule.trait == "empty":
            return is_bridge(op)
        if rule.above_rank is not None:
            # The attributes of a composite may name its dimensions, so it is inlined instead.
            return (
                op.name in CARRIERS
                and op.name != "stablehlo.composite"
                and all(_at_legal_rank(x, [rule]).rank <= rule.above_rank for x in tensors_in(op))
            )
        if rule.type is None or rule.form is not None:
            return False
        if op.name not in CARRIERS and not (is_bridge(op) and rule.op is None):
            return False
        dtypes = filter(None, map(plain_dtype, tensors_in(op)))
        return all(self._substitutes(dtype) for dtype in dtypes if rule.type in names_of_type(dtype.name))

    def _widened(self, type_: Type, rules: Sequence[Rule]) -> Type:
        dtype = plain_dtype(type_)
        if dtype is None or not any(rule.type in names_of_type(dtype.name) for rule in rules):
            return type_
        return with_element_type(type_, news[0]) if (news := self._substitutes(dtype)) else type_

    def _retype_carriers(self, edit: str, retyped: Callable[[Type, Sequence[Rule]], Type]) -> None:
        with cached_symbols():
            carriers = {op: self._target.why_illegal(op) for op in walk(self._module) if op.name in CARRIERS}
        chosen = {op: rules for op, rules in carriers.items() if rules}
        if retyped is _at_legal_rank and any(map(is_sharded, chosen)):  # A sharding names the dimensions.
            return
        chosen = {op: rules for op, rules in chosen.items() if any(retyped(x, rules) != x for x in tensors_in(op))}
        if chosen:
            rules = list({rule for rules in chosen.values() for rule in rules})
            with self._module.context, cached_symbols():
                retype_carriers(self._module, list(chosen), functools.cache(lambda type_: retyped(type_, rules)))
            self._driver.note_edit(edit, next(iter(chosen)))

    def _cancel_bridges(self) -> None:
        if cancel_bridges(self._module, self._max_rank):
            self._driver.note_edit("join conversions and reshapes that meet", self._module)

    def _settle(self) -> None:
        self._cancel_bridges()
        unmark_bridges(self._module, self._target.why_illegal)
        unmark_joints(self._module, self._target.why_illegal)


def _at_legal_rank(type_: Type, rules: Sequence[Rule]) -> Type:
    max_rank = min((rule.above_rank for rule in rules if rule.above_rank is not None), default=None)
    if not max_rank or not type_.has_static_shape or type_.rank <= max_rank:
        return type_
    ir = host_of(type_).ir
    shape = leading_merged(type_.shape, max_rank)
    return ir.RankedTensorType.get(shape, type_.element_type, loc=ir.Location.unknown(type_.context))
