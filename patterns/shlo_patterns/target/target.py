"""`Target`: what a back end accepts. It is the only judge of whether an op is legal."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Type, host_of
from shlo_patterns.core.types import DType
from shlo_patterns.target.op_forms import FORMS
from shlo_patterns.target.rules import Rule, names_covering, names_of_type, short_name

_STRUCTURE = ("builtin.module", "func.func", "sdy.")
"""A list of legal ops need not name these."""


@dataclass(frozen=True)
class Target:
    rules: tuple[Rule, ...] = ()
    honours_precision: bool = True
    """Whether a dot at the highest precision multiplies its operands as they are. If not, it rounds them to bf16."""
    _rules_by_op: dict[str, list[Rule]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def without(cls, *names: str) -> "Target":
        """A target that lacks what `names` spell, as in `illegal=`."""
        return cls(tuple(map(Rule.parse, names)))

    def why_illegal(self, op: Operation) -> list[Rule]:
        """The rules that `op` itself breaks; a function breaks them by its signature. Empty if it is legal."""
        rules = self.rules_for(op.name)
        if not rules:
            return []
        tensors = functools.cache(lambda: list(tensors_in(op)))
        return [rule for rule in rules if _breaks(op, rule, tensors() if rule.is_about_tensors else [])]

    def rules_for(self, op_name: str) -> list[Rule]:
        """The rules that an op of this name can break."""
        if op_name not in self._rules_by_op:
            self._rules_by_op[op_name] = [rule for rule in self.rules if _covers(rule, op_name)]
        return self._rules_by_op[op_name]

    def lacks(self, name: str, dtype: DType | None = None) -> bool:
        """Whether all ops of a name or form, such as `pad` or `pad.interior`, are illegal, on `dtype` if one is given.

        A pattern asks this to choose among equal ways. It need not, since the legalizer judges what is built.
        """
        form, op = (name, name.partition(".")[0]) if name in FORMS else (None, name)
        types = {None, *(names_of_type(dtype.name) if dtype else ())}
        rules = self.rules_for(op if "." in op else "func.call" if op == "call" else f"stablehlo.{op}")
        return any(rule.form in (None, form) and rule.type in types and rule.above_rank is None for rule in rules)

    @property
    def max_rank(self) -> int | None:
        """The highest rank that every op takes, if there is a limit."""
        return min((rule.above_rank for rule in self.rules if rule.above_rank is not None), default=None)


def _covers(rule: Rule, op_name: str) -> bool:
    if rule.op is not None:
        return rule.op in names_covering(op_name)
    if op_name.endswith(".return"):  # The op around it answers for its types.
        return False
    is_structure = op_name.startswith(_STRUCTURE)
    return short_name(op_name) not in rule.exempt and (rule.is_about_tensors or not is_structure)


def _breaks(op: Operation, rule: Rule, tensors: list[Type]) -> bool:
    if rule.op == "select":  # Its predicate is always i1, so a rule on i1 means its choices. Likewise for compare.
        tensors = tensors[1:]
    elif rule.op == "compare":
        tensors = tensors[:-1]
    if rule.type is not None and not any(rule.type in names_of_type(str(type_.element_type)) for type_ in tensors):
        return False
    if rule.above_rank is not None and not any(type_.has_rank and type_.rank > rule.above_rank for type_ in tensors):
        return False
    try:
        return rule.form is None or bool(FORMS[rule.form].holds(op))
    except (Decline, KeyError):  # An op that cannot be read, such as another spelling, is not known to be legal.
        return True


def tensors_in(op: Operation) -> Iterator[Type]:
    """The tensor types of an op's operands and results, or of a function's signature, those in tuples included."""
    ir = host_of(op).ir
    if op.name == "func.func":
        signature = op.attributes["function_type"].value
        pending = [*signature.inputs, *signature.results]
    else:
        pending = [value.type for value in (*op.operands, *op.results)]
    for type_ in pending:
        if isinstance(type_, ir.ShapedType):
            yield type_
        elif isinstance(type_, ir.TupleType):
            pending += [type_.get_type(index) for index in range(type_.num_types)]
