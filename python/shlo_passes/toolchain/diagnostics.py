"""Turns the bindings' errors into ours, keeping where each one points."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shlo_patterns.core.host import Context
from shlo_patterns.core.remarks import UNKNOWN_POSITION, position_of

_LONGEST_MESSAGE = 2000


def describe_mlir_error(error: Any, source_name: str | None = None) -> str:
    """One `file:line:col: error: message` line for each diagnostic of an `ir.MLIRError`."""
    lines = []
    for diagnostic in error.error_diagnostics:
        position = position_of(diagnostic.location)
        if source_name and position.file == "<stdin>":
            position = replace(position, file=source_name)
        where = source_name if position == UNKNOWN_POSITION else position
        message = diagnostic.message.rstrip()
        message = message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."
        lines.append(f"{where}: error: {message}" if where else f"error: {message}")
    return "\n".join(lines) or f"error: {error.message}"


@contextlib.contextmanager
def captured_errors(context: Context) -> Iterator[list[str]]:
    """Collects the messages of calls that would print their diagnostics and raise without them."""
    messages: list[str] = []

    def note(diagnostic: Any) -> bool:
        messages.append(diagnostic.message[:_LONGEST_MESSAGE])
        return True

    with context.attach_diagnostic_handler(note):
        yield messages
