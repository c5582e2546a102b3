"""What a pass says about an op, and where in the source that op came from."""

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
            file = "<stdin>" if location.filename == UNNAMED_SOURCE else location.filename
            return Position(file, location.start_line, location.start_col)
        if isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += [location.caller, location.callee]
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
    return UNKNOWN_POSITION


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
        return f"{self.position}: remark: {self.text}"
