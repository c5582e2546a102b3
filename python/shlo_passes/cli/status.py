"""Exit statuses, and the two output streams."""

import contextlib
import enum
import io
import os
import sys

from shlo_passes.toolchain.files import Content, write_content
from shlo_patterns.core.errors import Error, InputError


class Status(enum.IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    DIFFERS = 3
    UNCHECKED = 4
    NEEDS_LEGALIZING = 5


def worst(*statuses: Status) -> Status:
    """The most serious of several statuses. A difference is more serious than a check that could not be made."""
    return max(
        statuses,
        key=(Status.DONE, Status.NEEDS_LEGALIZING, Status.UNCHECKED, Status.DIFFERS, Status.FAILED, Status.USAGE).index,
    )


def say(message: object) -> None:
    """Prints to stderr, which takes everything but the IR."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(message, file=sys.stderr, flush=True)


def say_error(error: Error) -> None:
    say(error if "error: " in str(error) else f"shlo-passes: error: {error}")


def write_stdout(content: Content) -> None:
    if sys.stdout is None:
        raise InputError("standard output is closed")
    try:
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # Under `python -u`. A raw stream may write a part only.
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                write_content(content, stream)
        else:
            write_content(content, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python's last flush fails again.
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"cannot write to standard output: {error.strerror}") from error
