"""`--verify-diagnostics`: checks errors and remarks against the `expected-*` comments of the input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from shlo_passes.toolchain.source import Source
from shlo_patterns.core.errors import InputError

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?\s*"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)
_DIAGNOSTIC = re.compile(
    r"(?:(?P<file>.*?)(?::(?P<line>\d+):\d+)?: )??(?P<severity>error|warning|remark): (?P<message>.*)"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    line: int | None
    pattern: re.Pattern[str]
    text: str
    written_at: int


def mismatches(source: Source, diagnostics: Sequence[str], *, remarks_must_be_expected: bool) -> list[str]:
    """A message for each diagnostic that was not expected, and each expectation that was not met."""
    expectations = _expectations(source)
    met, messages = set(), []
    found = [match for text in diagnostics for match in map(_DIAGNOSTIC.match, text.splitlines()) if match]
    any_error_has_a_line = any(match["line"] and match["severity"] == "error" for match in found)
    for diagnostic in found:
        line = int(diagnostic["line"]) if diagnostic["line"] else None
        meets = {
            expected
            for expected in expectations
            if (expected.severity, expected.line) == (diagnostic["severity"], line)
            and expected.pattern.search(diagnostic["message"])
        }
        met |= meets
        # When other errors have a line, one without is only a summary, such as "pass failed".
        must_be_expected = {"error": line or not any_error_has_a_line, "remark": remarks_must_be_expected}
        if must_be_expected.get(diagnostic["severity"]) and not meets:
            where = f"{source.name}:{line}" if line else source.name
            messages.append(f"{where}: error: unexpected {diagnostic['severity']}: {diagnostic['message']}")
    return messages + [
        f'{source.name}:{expected.written_at}: error: expected {expected.severity} "{expected.text}" was not produced'
        for expected in expectations
        if expected not in met
    ]


def _expectations(source: Source) -> list[_Expectation]:
    lines = [] if source.is_bytecode else source.data.decode(errors="replace").split("\n")
    found = {number: match for number, line in enumerate(lines, 1) if (match := _EXPECTATION.search(line))}
    expectations = []
    for number, match in found.items():
        where, line = match["where"] or "+0", number
        if where in ("above", "below"):
            while line in found:
                line += 1 if where == "below" else -1
        elif where != "unknown":
            line += int(where)
        # In the regex form, only what stands in inner braces is a regular expression.
        pieces = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
        try:
            pattern = re.compile("".join(f"({piece})" if i % 2 else re.escape(piece) for i, piece in enumerate(pieces)))
        except re.error as error:
            raise InputError(f"{source.name}:{number}: error: invalid regular expression: {error}") from None
        expectations.append(
            _Expectation(match["severity"], None if where == "unknown" else line, pattern, match["text"], number)
        )
    return expectations
