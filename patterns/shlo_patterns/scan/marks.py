"""Reads the marks by which a user picks a loop out or leaves it out, and sets the one on loops that we build."""

import re

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.remarks import is_named
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.walking import producer

_METADATA, _KEY = "mhlo.frontend_attributes", "raise_scan"
_FINISHED = "shlo_passes.raised"


def user_mark(loop: Operation) -> bool | None:
    """True for a loop that is picked out, and False for one that is left out.

    An attribute, as `set_xla_metadata(raise_scan=False)` gives it, goes before the innermost `jax.named_scope`
    that is called `raise_scan` or `no_raise_scan`.
    """
    if _METADATA in loop.attributes and _KEY in loop.attributes[_METADATA]:
        text = str(loop.attributes[_METADATA][_KEY])
        if (word := text.strip('"').lower()) not in ("true", "false"):
            raise Decline(f"its attribute {_KEY} is {text}, where true or false is expected")
        return word == "true"
    if not is_named(loop.location):
        return None
    # JAX names an op by its scopes and transformations, as in "jit(f)/transpose(jvp(no_raise_scan))/while".
    scopes = re.sub(r"jit\([^()]*\)", "", str(loop.location).split('"')[1])
    marks = [scope for scope in re.split("[/()]", scopes) if scope in (_KEY, f"no_{_KEY}")]
    return marks[-1] == _KEY if marks else None


def copy_marks(source: Operation, loop: Operation) -> None:
    if _METADATA in source.attributes:
        loop.attributes[_METADATA] = source.attributes[_METADATA]


def mark_finished(b: Builder, result: Tensor) -> None:
    """Keeps the loop that gives `result` from being raised in its turn."""
    loop = producer(result.value)
    assert loop is not None
    loop.attributes[_FINISHED] = b.attribute("true")


def is_finished(loop: Operation) -> bool:
    return _FINISHED in loop.attributes
