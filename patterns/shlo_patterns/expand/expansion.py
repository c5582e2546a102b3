"""`Expansion`: a pattern that lists the ways to do without an op, best first."""

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.legalize.plans import Planner
from shlo_patterns.target.budget import Budget, Cost
from shlo_patterns.target.rules import short_name
from shlo_patterns.target.target import Target

_FAR_OVER = 4
"""The legalizer counts the ops that were built. A recipe that expects this many times the budget is not built."""


@dataclass(frozen=True)
class Recipe:
    name: str
    """What the op becomes, such as "slices and concatenations"."""
    build: Callable[..., Tensor | Sequence[Tensor]]
    """Gets the builder and then the op's operands, and gives the op's results."""
    contract: Contract = field(default_factory=Contract)
    ops: int = 0
    """An estimate of the ops that the recipe builds, where their number can be large."""


def again(op: Operation, b: Builder, *operands: Tensor) -> list[Tensor]:
    """The results of the same op on other operands."""
    return b.results(b.clone(op, dict(zip(op.operands, (x.value for x in operands), strict=True))))


class _Match(NamedTuple):
    op: Operation
    recipe: Recipe


class Expansion(Planner[_Match]):
    def __init__(self, target: Target, budget: Budget) -> None:
        self.target = target
        self.budget = budget

    @abc.abstractmethod
    def recipes(self, op: Operation) -> Iterator[Recipe]:
        """The recipes, of which those that only remove a form of the op come first. Declines where no more apply."""

    def illegal_forms(self, op: Operation) -> set[str]:
        """The forms that make `op` illegal, such as `interior` for a pad. Empty if no form of it would be legal."""
        forms = [rule.form for rule in self.target.why_illegal(op) if rule.op or not rule.is_about_tensors]
        return {form.partition(".")[2] for form in forms if form} if all(forms) else set()

    def plans(self, op: Operation) -> Iterator[_Match | Decline]:
        for recipe in self.recipes(op):
            if recipe.ops > _FAR_OVER * self.budget.ops:
                yield Decline(f"{recipe.name}: it needs {self.budget.excess(Cost(ops=recipe.ops))}")
            else:
                yield _Match(op, recipe)

    def rewrite(self, match: _Match, b: Builder) -> Sequence[Tensor]:
        results = match.recipe.build(b, *map(b.tensor, match.op.operands))
        return [results] if isinstance(results, Tensor) else results

    def name_of(self, match: _Match) -> str:
        return match.recipe.name

    def describe(self, match: _Match) -> str:
        return f"{short_name(match.op.name)} as {match.recipe.name}"

    def contract(self, match: _Match) -> Contract:
        return match.recipe.contract
