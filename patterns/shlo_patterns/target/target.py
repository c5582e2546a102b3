"""`Target`: what a back end accepts. It is the only judge of whether an op is legal."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Type, host_of
from shlo_patterns.core.ops import ALL_OPS, CONSTANTS
from shlo_patterns.core.types import DType
from shlo_patterns.core.walking import attribute_names, walk
from shlo_patterns.target.allowing import rules_allowing
from shlo_patterns.target.carry_forms import CARRY_FORMS
from shlo_patterns.target.far_forms import FAR_FORMS
from shlo_patterns.target.fence_forms import FENCE_FORMS
from shlo_patterns.target.fusion_forms import FOLDED, FUSED, SATURATED
from shlo_patterns.target.native_expansion import expanded_copy
from shlo_patterns.target.op_forms import FORMS
from shlo_patterns.target.rules import OTHER_DIALECTS, Rule, names_covering, names_of_type, op_of_form, short_name

_IN_PLACE_FORMS = ("arithmetic.over_view", "dot_general.squaring", "dynamic_update_slice.over_view")
_FAR_FORMS = ("divide.logistic", *(name for name in FAR_FORMS if name.endswith(".far")))
_GUARDED_FORMS = frozenset(
    [*FENCE_FORMS, *FUSED, *FOLDED, *SATURATED, *CARRY_FORMS, "case.repeated_capture", *_IN_PLACE_FORMS, *_FAR_FORMS]
)
_STRUCTURE = ("builtin.module", "func.func")
_JUDGED_BY_OPERAND = ("chlo.top_k", "chlo.is_", "chlo.broadcast_compare", "compare", "get_dimension_size", "is_finite")
_JUDGED_BY_RESULTS = ("case", "chlo.broadcast_select", "dynamic_", "gather", "if", "real_dynamic", "scatter", "select")
"""The starts of the names of the ops that also have predicates, indices or sizes among their operands and results."""


@dataclass(frozen=True)
class Target:
    rules: tuple[Rule, ...] = ()
    honours_precision: bool = True
    """Whether a dot at the highest precision multiplies its operands as they are. If not, it rounds them to bf16."""
    native_ops: frozenset[str] = frozenset()
    """The CHLO ops that the back end takes whole, so that it does not matter what they expand to."""
    cautions: tuple[Rule, ...] = ()
    """Rules that only warn: an op that breaks one is legal, but the user is told the rule's note."""
    composites: frozenset[str] = frozenset()
    """The names of the composites that the back end runs as ops of its own. They are legal at any legal type."""
    costs: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Numbers measured on the back end, by name, for the patterns that choose by cost."""
    is_finite: bool = False
    """Whether the user has said that no float is ever NaN or infinite."""
    _rules_by_types: dict[object, list[Rule]] = field(default_factory=dict, init=False, repr=False, compare=False)
    _rules_by_op: dict[str, list[Rule]] = field(default_factory=dict, init=False, repr=False, compare=False)
    _hidden: dict[Hashable, list[Rule]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def without(cls, *names: str) -> "Target":
        """A target that lacks what `names` spell, as in `illegal=`."""
        return cls(tuple(map(Rule.parse, names)))

    def allowing(self, names: Iterable[str]) -> "Target":
        """This target without the rules that `names` spell. An op's name stands for all rules on that op."""
        rules = functools.reduce(rules_allowing, map(Rule.parse, names), list(self.rules))
        return dataclasses.replace(self, rules=tuple(rules))

    def assuming_finite(self) -> "Target":
        """This target for a program in which no float is ever NaN or infinite."""
        rules = tuple(rule for rule in self.rules if not rule.unless_finite)
        return dataclasses.replace(self, rules=rules, is_finite=True)

    def assuming_f32(self) -> "Target":
        """This target for a back end that is told to compute f32 in f32."""
        return dataclasses.replace(self, rules=tuple(rule for rule in self.rules if not rule.in_f16))

    @property
    def keeps_f32(self) -> bool:
        """If false, f32 may be computed in f16, so no lowering may rely on its range or its digits."""
        return not any(rule.in_f16 for rule in self.rules)

    def unguarded(self) -> "Target":
        """This target without the rules that a guard, a barrier or a copy satisfies."""
        return dataclasses.replace(self, rules=tuple(itertools.filterfalse(needs_guard, self.rules)))

    def guards_alone(self) -> "Target":
        """This target with only the rules that `unguarded` leaves out."""
        return dataclasses.replace(self, rules=tuple(filter(needs_guard, self.rules)))

    def why_illegal(self, op: Operation) -> list[Rule]:
        """The rules that `op` itself breaks; a function breaks them by its signature. Empty if it is legal."""
        name = op.name
        broken = _by_form(op, self._suspects(op)) if self.rules_for(name) else []
        if name == "stablehlo.composite" and op.attributes["name"].value in self.composites:
            return [rule for rule in broken if rule.is_about_tensors]
        if broken or not name.startswith("chlo.") or name in self.native_ops or name in CONSTANTS:
            return broken
        return self._broken_by_expansion(op)

    def _suspects(self, op: Operation) -> list[Rule]:
        """The rules that an op breaks if it has their forms. A model's ops have few distinct types."""
        key = op.name, *_types_of(op)
        if key not in self._rules_by_types:
            self._rules_by_types[key] = _by_tensors(op, self.rules_for(op.name))
        return self._rules_by_types[key]

    def _broken_by_expansion(self, op: Operation) -> list[Rule]:
        """A back end expands a CHLO op first, so the op is illegal if its expansion is."""
        attributes = [str(op.attributes[name]) for name in attribute_names(op) if name != "value"]
        key = op.name, *attributes, *(str(value.type) for value in (*op.operands, *op.results))
        if key not in self._hidden:
            copy = expanded_copy(op)
            inner = [nested for top in copy[1] for nested in walk(top)] if copy else []
            notes = (f"it expands to {short_name(x.name)}, and {rule}" for x in inner for rule in self.why_illegal(x))
            self._hidden[key] = [Rule(op.name, note=note) for note in itertools.islice(notes, 1)]
        return self._hidden[key]

    def cautions_for(self, op: Operation) -> list[Rule]:
        return _by_form(op, _by_tensors(op, [rule for rule in self.cautions if _covers(rule, op.name)]))

    def rules_for(self, op_name: str) -> list[Rule]:
        """The rules that an op of this name can break, with those last that a guard satisfies."""
        if op_name not in self._rules_by_op:
            self._rules_by_op[op_name] = sorted((x for x in self.rules if _covers(x, op_name)), key=needs_guard)
        return self._rules_by_op[op_name]

    def lacks(self, name: str, dtype: DType | None = None) -> bool:
        """Whether all ops of a name or form, such as `pad` or `pad.interior`, are illegal, on `dtype` if one is given.

        A pattern asks this to choose among equal ways. It need not, since the legalizer judges what is built.
        """
        form, op = (name, op_of_form(name)) if name in FORMS else (None, name)
        types = {None, *(names_of_type(dtype.name) if dtype else ())}
        rules = self.rules_for(op if "." in op else "func.call" if op == "call" else f"stablehlo.{op}")
        rules = [rule for rule in rules if rule.above_rank is None and rule.trait is None]
        return any(rule.form in (None, form) and rule.type in types and types.isdisjoint(rule.exempt) for rule in rules)

    @property
    def max_rank(self) -> int | None:
        """The highest rank that every op takes, if there is a limit."""
        return min((rule.above_rank for rule in self.rules if rule.above_rank is not None), default=None)


def needs_guard(rule: Rule) -> bool:
    return rule.unless_finite or rule.form in _GUARDED_FORMS


def _covers(rule: Rule, op_name: str) -> bool:
    if rule.op is not None:
        return rule.op in names_covering(op_name) and short_name(op_name) not in rule.exempt - {rule.op}
    if op_name.endswith(".return"):  # The op around it answers for its types.
        return False
    dialect = op_name.partition(".")[0]
    if short_name(op_name) in rule.exempt or (dialect in rule.exempt and op_name not in ALL_OPS):
        return False
    if rule.dialect == OTHER_DIALECTS:
        return op_name not in ALL_OPS and op_name not in _STRUCTURE
    if rule.is_list_of_ops:
        return op_name not in _STRUCTURE and dialect != "sdy"
    return rule.dialect in (None, dialect)


def _by_tensors(op: Operation, rules: list[Rule]) -> list[Rule]:
    tensors = list(tensors_in(op))
    names = [names_of_type(str(type_.element_type)) for type_ in tensors]
    rank = max((type_.rank for type_ in tensors if type_.has_rank), default=0)
    # A select's predicate and a comparison's result are always i1, so a rule on those ops means the other values.
    of_data = {"select": names[1:], "compare": names[:-1]}
    data = [names_of_type(str(type_.element_type)) for type_ in data_tensors_in(op)]

    def has_type(rule: Rule) -> bool:
        judged = data if rule.is_unlisted and rule.op else of_data.get(rule.op or "", names)
        if rule.type is None:
            return not (rule.op and data and all(each & rule.exempt for each in data))
        return any(rule.type in each and not (rule.op and each & rule.exempt) for each in judged)

    traits = traits_of(op) if any(rule.trait for rule in rules) else set()
    return [
        rule
        for rule in rules
        if has_type(rule) and rule.trait in (None, *traits) and (rule.above_rank is None or rank > rule.above_rank)
    ]


def _by_form(op: Operation, rules: list[Rule]) -> list[Rule]:
    return [
        rule
        for rule in rules
        if (rule.form is None or _has_form(op, rule.form, if_unreadable=True))
        and not any(_has_form(op, form, if_unreadable=False) for form in _forms_of(op.name, rule.exempt))
    ]


@functools.cache
def _forms_of(op_name: str, names: frozenset[str]) -> list[str]:
    return [name for name in names if name in FORMS and op_of_form(name) in names_covering(op_name)]


def _has_form(op: Operation, form: str, *, if_unreadable: bool) -> bool:
    """An op that cannot be read, such as one in another spelling, is not known to be legal."""
    try:
        return bool(FORMS[form].holds(op))
    except (Decline, KeyError):
        return if_unreadable


def _types_of(op: Operation) -> list[Type]:
    if op.name == "func.func":
        signature = op.attributes["function_type"].value
        return [*signature.inputs, *signature.results]
    return [value.type for value in (*op.operands, *op.results)]


def tensors_in(op: Operation) -> Iterator[Type]:
    """The tensor types of an op's operands and results, or of a function's signature, those in tuples included."""
    return _tensors_among(_types_of(op), op)


def data_tensors_in(op: Operation) -> Iterator[Type]:
    """Those of `tensors_in` that hold an op's data, as opposed to its predicates, indices and sizes."""
    if (name := short_name(op.name)).startswith(_JUDGED_BY_OPERAND):
        return _tensors_among([op.operands[0].type], op)
    return _tensors_among(list(op.results.types) if name.startswith(_JUDGED_BY_RESULTS) else _types_of(op), op)


def _tensors_among(pending: list[Type], op: Operation) -> Iterator[Type]:
    ir = host_of(op).ir
    for type_ in pending:
        if isinstance(type_, ir.ShapedType):
            yield type_
        elif isinstance(type_, ir.TupleType):
            pending += [type_.get_type(index) for index in range(type_.num_types)]


def traits_of(op: Operation) -> set[str]:
    """The keys of `TRAITS` that an op's operands and results have."""
    tensors, types = list(tensors_in(op)), [str(type_) for type_ in _types_of(op)]
    traits = {
        "dynamic": any(not type_.has_static_shape for type_ in tensors),
        "empty": any(type_.has_rank and 0 in type_.shape for type_ in tensors),
        "tuples": any(type_.startswith("tuple<") for type_ in types),
        "tokens": any(".token" in type_ for type_ in types),
    }
    return {trait for trait, holds in traits.items() if holds}
