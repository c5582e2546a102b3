"""What a pass says about an op, and where in the source that op came from."""

import re
from dataclasses import dataclass

from shlo_patterns.core.host import Location, host_of


@dataclass(frozen=True)
class Position:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


UNKNOWN_POSITION = Position("<unknown>", 0, 0)
UNNAMED_SOURCE = "-"
"""The file name that the bindings give to text parsed from memory."""


def position_of(location: Location) -> Position:
    """The first file position in a location; of a call stack, the innermost."""
    ir = host_of(location).ir
    # A diagnostic's location comes as the base class; the round trip gives it its own.
    pending = [ir.Location.from_attr(location.attr, location.context) if type(location) is ir.Location else location]
    while pending:
        location = pending.pop()
        if isinstance(location, ir.FileLineColLoc):
            file = file_name_of(location)
            return Position("<stdin>" if file == UNNAMED_SOURCE else file, location.start_line, location.start_col)
        if isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += [location.caller, location.callee]
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
    return UNKNOWN_POSITION


def file_name_of(location: Location) -> str:
    """The name in a file location, read from its printed form: `filename` aborts on bytes that are not UTF-8."""
    escaped = str(location).split('"')[1].encode()
    name = re.sub(rb"\\(\\|\w\w)", lambda found: found[1] if found[1] == b"\\" else bytes([int(found[1], 16)]), escaped)
    return name.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Remark:
    """One pattern's word on one op: what it did, or why it declined."""

    rewritten: bool
    pass_name: str
    pattern: str
    op: str
    position: Position
    message: str

    @property
    def text(self) -> str:
        return f"{self.pass_name} {'rewrote' if self.rewritten else 'declined'} {self.op}: {self.message}"

    def __str__(self) -> str:
        return printable(f"{self.position}: remark: {self.text}")


def printable(line: str) -> str:
    """A location is the input's own text, and must not steer a terminal or pass for a line of ours."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
