"""Runs patterns to a fixed point on the host's own rewrite driver."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.calls import cached_symbols, erase_uncalled, symbols_used
from shlo_patterns.core.emitter import Operand, value_of
from shlo_patterns.core.errors import Decline, Error, PassError
from shlo_patterns.core.host import Operation, Value, host_of
from shlo_patterns.core.pattern import Contract, Pattern
from shlo_patterns.core.remarks import Remark, position_of
from shlo_patterns.core.sharding import carry_shardings
from shlo_patterns.core.types import is_tensor
from shlo_patterns.core.walking import free_values, has_uses, is_pure, producer

MAX_SWEEPS = 16
"""A sweep does not visit the ops that it creates, so this bounds a chain of rewrites of one op."""


@dataclass(frozen=True)
class Rewrite:
    """A rewrite about to be committed: `op` and its replacement are both in the module.

    The handles are valid only until the observer returns.
    """

    pattern: Pattern[Any]
    op: Operation
    new_ops: Sequence[Operation]
    results: Sequence[Value]
    contract: Contract
    remark: Remark


@dataclass
class _Sweep:
    rewritten: list[Remark] = field(default_factory=list)
    declined: list[Remark] = field(default_factory=list)
    lost_callees: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Driver:
    """Applies the patterns of one pass, appends its remarks, and shows each rewrite to an observer."""

    pass_name: str
    remarks: list[Remark] = field(default_factory=list)
    observer: Callable[[Rewrite], None] | None = None

    def apply(self, module: Operation, patterns: Sequence[Pattern[Any]]) -> list[Remark]:
        """Rewrites until nothing matches, and gives the reasons for the ops that are left.

        An op is offered to its patterns in order, and inner ops come before the op that holds them.
        """
        counts: list[int] = []
        while len(counts) < MAX_SWEEPS and not _is_exploding(counts):
            sweep = self._sweep(module, patterns)
            if not sweep.rewritten:
                self.remarks.extend(sweep.declined)
                return sweep.declined
            counts.append(len(sweep.rewritten))
            self.remarks.extend(sweep.rewritten)
            if sweep.lost_callees and module.name == "builtin.module":
                erase_uncalled(module, sweep.lost_callees)
        last = sweep.rewritten[-1]
        raise PassError(
            f"{last.position}: error: pattern {last.pattern} of {self.pass_name} does not converge: "
            f"it still rewrites {last.op} after {len(counts)} sweeps"
        )

    def _sweep(self, module: Operation, patterns: Sequence[Pattern[Any]]) -> _Sweep:
        rewrite, sweep = host_of(module).rewrite, _Sweep()
        by_root = collections.defaultdict(list)
        for pattern in patterns:
            for root in [pattern.root] if isinstance(pattern.root, str) else pattern.root:
                by_root[root].append(pattern)
        with module.context, cached_symbols():
            pattern_set = rewrite.RewritePatternSet()
            for root, rooted in by_root.items():
                pattern_set.add(root, functools.partial(self._offer, rooted, sweep))
            rewrite.walk_and_apply_patterns(module, pattern_set.freeze())
        return sweep

    def _offer(self, patterns: Sequence[Pattern[Any]], sweep: _Sweep, op: Operation, rewriter: Any) -> bool:
        """The callback of the host's driver, to which True means "no match"."""
        op, declined = op.operation, []
        for pattern in patterns:
            try:
                if not pattern.concerns(op):
                    continue
                rewrite = self._build(pattern, op, rewriter)
            except Decline as reason:
                declined.append(self._remark(pattern, op, str(reason), rewritten=False))
            except Error:
                raise
            except Exception as error:
                raise PassError(
                    f"{position_of(op.location)}: error: pattern {type(pattern).__name__} of {self.pass_name} "
                    f"failed on {op.name}: {type(error).__name__}: {error}"
                ) from error
            else:
                self._commit(rewrite, rewriter, sweep)
                return False
        sweep.declined += declined
        return True

    def _build(self, pattern: Pattern[Any], op: Operation, rewriter: Any) -> Rewrite:
        """Builds the replacement beside `op`, or raises and leaves nothing behind."""
        match = pattern.match(op)
        b = Builder(rewriter.ip, op.location)
        try:
            with op.location:
                results = carry_shardings(op, _typed_like_results(op, pattern.rewrite(match, b), b), b)
            for new_op in b._created:
                new_op.verify()
            remark = self._remark(pattern, op, pattern.describe(match), rewritten=True)
            return Rewrite(pattern, op, b._created, results, pattern.contract(match), remark)
        except BaseException:
            for new_op in reversed(b._created):
                new_op.erase()
            raise

    def _commit(self, rewrite: Rewrite, rewriter: Any, sweep: _Sweep) -> None:
        if self.observer:
            self.observer(rewrite)
        sweep.rewritten.append(rewrite.remark)
        sweep.lost_callees.update(symbols_used(rewrite.op))
        feeders = _producers(rewrite.op)
        rewriter.replace_op(rewrite.op, list(rewrite.results))
        _erase_dead([*feeders, *rewrite.new_ops])

    def _remark(self, pattern: Pattern[Any], op: Operation, message: str, *, rewritten: bool) -> Remark:
        return Remark(rewritten, self.pass_name, type(pattern).__name__, op.name, position_of(op.location), message)


def _is_exploding(counts: Sequence[int]) -> bool:
    """Whether the rewrites have doubled for several sweeps on end, which would fill memory before the last sweep."""
    recent = counts[-5:]
    return len(recent) == 5 and recent[-1] > 1000 and all(b >= 2 * a for a, b in itertools.pairwise(recent))


def _typed_like_results(op: Operation, replacements: Sequence[Operand], b: Builder) -> list[Value]:
    """The replacements, cast where one knows more or less about its sizes than the op's result does."""
    if len(replacements) != len(op.results):
        raise ValueError(f"{len(replacements)} replacements were built for {len(op.results)} results")
    values = []
    for value, result in zip(map(value_of, replacements), op.results, strict=True):
        if value == result:
            raise ValueError("a result cannot replace itself")
        if value.type != result.type:
            if not (is_tensor(value) and is_tensor(result) and value.type.element_type == result.type.element_type):
                raise TypeError(f"a {value.type} cannot replace a {result.type}")
            value = b.create("stablehlo.convert", [value], [result.type]).result
        values.append(value)
    return values


def _producers(op: Operation) -> list[Operation]:
    values = free_values([op]) if len(op.regions) else op.operands
    return [owner for owner in map(producer, values) if owner is not None]


def _erase_dead(suspects: Iterable[Operation]) -> None:
    """Erases what a rewrite left unused. All of it precedes the rewritten op, so the sweep is past it."""
    pending = dict.fromkeys(suspects)
    while pending:
        op, _ = pending.popitem()
        if not any(map(has_uses, op.results)) and is_pure(op):
            pending.update(dict.fromkeys(_producers(op)))
            op.erase()
