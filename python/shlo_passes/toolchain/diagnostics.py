"""Turns the bindings' diagnostics into our messages, keeping where each one points."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shlo_patterns.core.host import Context, host_of
from shlo_patterns.core.remarks import UNKNOWN_POSITION, position_of

_LONGEST_MESSAGE = 2000


def describe_mlir_error(error: Any) -> str:
    """One `file:line:col: error: message` line for each diagnostic of an `ir.MLIRError`."""
    return "\n".join(_line(diagnostic, None) for diagnostic in error.error_diagnostics) or f"error: {error.message}"


@contextlib.contextmanager
def captured_errors(context: Context, source_name: str | None = None) -> Iterator[list[str]]:
    """Collects a `file:line:col: error: message` line for each error that the context emits.

    The exception will not do: some calls raise without their diagnostics, and reading an `ir.MLIRError` aborts
    the process if a message is not UTF-8.
    """
    lines: list[str] = []

    def note(diagnostic: Any) -> bool:
        if diagnostic.severity == host_of(context).ir.DiagnosticSeverity.ERROR:
            lines.append(_line(diagnostic, source_name))
        return True

    context.emit_error_diagnostics = True
    try:
        with context.attach_diagnostic_handler(note):
            yield lines
    finally:
        context.emit_error_diagnostics = False


def _line(diagnostic: Any, source_name: str | None) -> str:
    position = position_of(diagnostic.location)
    if source_name and position.file == "<stdin>":
        position = replace(position, file=source_name)
    where = source_name if position == UNKNOWN_POSITION else position
    try:
        message = diagnostic.message.rstrip()
    except (RuntimeError, UnicodeDecodeError):
        message = "a name or string here is not UTF-8"
    message = message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."
    return f"{where}: error: {message}" if where else f"error: {message}"
