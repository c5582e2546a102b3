"""`Rule`: one kind of op that a back end does not take, and how a user spells it."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.ops import ALL_OPS, CHLO_ELEMENTWISE, ELEMENTWISE
from shlo_patterns.core.suggestions import nearest
from shlo_patterns.core.types import dtype_named
from shlo_patterns.target.op_forms import FORMS

_TYPE_CLASSES = ("bool", "signed", "unsigned", "integer", "float", "complex", "quantized")
_COMMON_TYPES = ("i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "bf16", "f16", "f32", "f64")
TRAITS = {"dynamic": "dynamic shapes", "empty": "empty tensors", "tuples": "tuples", "tokens": "tokens"}
"""What a rule can ask of an op's types, other than their elements and ranks, and how a message words it."""
DIALECTS = ("arith", "mhlo", "sdy", "shape", "tensor")
"""The dialects that producers mix with StableHLO."""
OTHER_DIALECTS = "*"
ARITHMETIC = tuple(
    f"stablehlo.{name}"
    for name in ("add", "convert", "divide", "exponential", "log", "multiply", "power", "rsqrt", "subtract")
)
"""The ops that the forms called `arithmetic.*` are about: those that can make an infinity of finite numbers."""
_OTHER_SPELLINGS = {
    "arithmetic": ARITHMETIC,
    "broadcast_in_dim": ("stablehlo.broadcast", "stablehlo.dynamic_broadcast_in_dim"),
    "convolution": ("stablehlo.dynamic_conv",),
    "dot_general": ("stablehlo.dot", "stablehlo.einsum"),
    "dynamic_slice": ("stablehlo.real_dynamic_slice",),
    "elementwise": tuple(sorted(ELEMENTWISE | CHLO_ELEMENTWISE)),
    "gather": ("stablehlo.dynamic_gather", "stablehlo.torch_index_select"),
    "iota": ("stablehlo.dynamic_iota",),
    "pad": ("stablehlo.dynamic_pad",),
    "top_k": ("chlo.top_k",),
    "while": ("chlo.scan",),
}


@dataclass(frozen=True)
class Rule:
    """An op breaks a rule if it meets every condition that the rule sets."""

    op: str | None = None
    """The op's short name, such as `gather` or `chlo.top_k`. None stands for every op."""
    form: str | None = None
    """A key of `FORMS`."""
    type: str | None = None
    """An element type or a class of them, which one of the op's operands or results has."""
    above_rank: int | None = None
    exempt: frozenset[str] = frozenset()
    """The ops and forms to which the rule does not apply."""
    note: str = ""
    """What the back end does with such an op, in the words of its profile."""
    trait: str | None = None
    """A key of `TRAITS`, which one of the op's operands or results has."""
    dialect: str | None = None
    """One of `DIALECTS`. `OTHER_DIALECTS` stands for every op that is not in `ALL_OPS`."""
    is_unlisted: bool = field(default=False, compare=False)
    """Whether the rule only says that something is missing from the table of a closed profile."""
    unless_finite: bool = False
    """Whether the back end goes wrong only where a value is NaN or infinite."""
    in_f16: bool = False
    """Whether the back end goes wrong only where it is left to compute f32 in f16."""

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Reads `op`, `op.form`, `type`, `op:type` or `op.form:type`, where a trait may stand for the type.

        It also reads the name of a dialect. Raises ValueError with the nearest name.
        """
        if text in DIALECTS:
            return cls(dialect=text)
        if text in TRAITS:
            return cls(trait=text)
        name, colon, type_ = text.partition(":")
        # `complex` is an op and a class of types. Alone it means the types, which rules out the op as well.
        if not colon and is_type_name(name):
            return cls(type=name)
        if type_ in TRAITS:
            return replace(cls.parse(name), trait=type_)
        if colon and not is_type_name(type_):
            raise ValueError(f"{type_!r} is no element type{nearest(type_, [*_COMMON_TYPES, *_TYPE_CLASSES, *TRAITS])}")
        name = name.removeprefix("stablehlo.").removeprefix("mhlo.")
        if name in FORMS:
            return cls(op_of_form(name), name, type_ or None)
        return cls(op_named(name, others=[*FORMS, *_COMMON_TYPES, *TRAITS]), type=type_ or None)

    @property
    def spelling(self) -> str:
        """What `parse` reads as this rule, and so what `allow` takes to drop it. Empty for a limit or a list."""
        dialect = self.dialect if self.dialect != OTHER_DIALECTS else None
        parts = self.form or self.op or dialect, self.type or self.trait
        return ":".join(filter(None, parts)) if self.above_rank is None else ""

    @property
    def is_list_of_ops(self) -> bool:
        """Whether the rule is against all ops but the `exempt` ones."""
        return not (self.op or self.is_about_tensors or self.trait or self.dialect)

    @property
    def is_about_tensors(self) -> bool:
        """Whether other element types or ranks would satisfy the rule."""
        return self.type is not None or self.above_rank is not None

    @property
    def is_rank_limit(self) -> bool:
        return self.op is None and self.above_rank is not None

    def __str__(self) -> str:
        conditions = [
            FORMS[self.form].description if self.form else "",
            f"on {self.type}" if self.type else "",
            f"on {TRAITS[self.trait]}" if self.trait else "",
            f"above rank {self.above_rank}" if self.above_rank is not None else "",
            f"of {self.dialect}" if self.dialect in DIALECTS else "",
        ]
        if self.is_list_of_ops or self.dialect == OTHER_DIALECTS:
            conditions.append("that is not listed as legal")
        subject = " ".join(filter(None, [self.op or "an op", *conditions]))
        return f"{subject} is illegal ({self.note})" if self.note else f"{subject} is illegal"


def short_name(full_name: str) -> str:
    """What rules call an op. MHLO's ops count as their StableHLO twins."""
    return re.sub(r"^(stablehlo|mhlo|func)\.", "", full_name)


@functools.cache
def _short_names() -> frozenset[str]:
    return frozenset(map(short_name, ALL_OPS))


def op_named(name: str, others: Iterable[str] = ()) -> str:
    """The short name of the op that a user means. `others` are further names to suggest in the ValueError."""
    known = _short_names()
    for candidate in short_name(name), f"chlo.{name}":
        if candidate in known:
            return candidate
    valid = sorted([*known, *(op.removeprefix("chlo.") for op in known), *others])
    raise ValueError(f"{name!r} is no op, form of an op or element type{nearest(name, valid)}")


def op_of_form(form: str) -> str:
    name = form.partition(".")[0]
    return f"chlo.{name}" if name not in _short_names() and f"chlo.{name}" in _short_names() else name


@functools.cache
def names_covering(full_name: str) -> frozenset[str]:
    """The names of the rules that apply to an op: its own, and those of the ops that it is another spelling of."""
    own = short_name(full_name)
    twins = [
        name for name, spellings in _OTHER_SPELLINGS.items() if full_name.replace("mhlo", "stablehlo") in spellings
    ]
    return frozenset([own, own.removeprefix("chlo.broadcast_"), *twins])


def is_type_name(name: str) -> bool:
    return name in _TYPE_CLASSES or len(names_of_type(name)) > 1


@functools.cache
def names_of_type(element: str) -> frozenset[str]:
    """The names by which a rule can refer to the element type that MLIR spells `element`."""
    if element.startswith("!quant."):
        return frozenset([element, "quantized"])
    try:
        dtype = dtype_named(element)
    except Decline:
        return frozenset([element])
    return frozenset([element, dtype.kind, "integer"] if dtype.is_integer else [element, dtype.kind])
