"""Replaces a file whole or not at all."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeAlias

from shlo_patterns.core.errors import InputError

Content: TypeAlias = bytes | Callable[[BinaryIO], object]
"""Bytes, or a function that writes them piece by piece, so that they are never all in memory."""

_DESCRIPTOR = r"/(?:dev|proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)"
_MOST_LINKS = 40


def write_content(content: Content, stream: BinaryIO) -> None:
    if isinstance(content, bytes):
        stream.write(content)
    else:
        content(stream)


def write_atomically(file: str | Path, content: Content) -> None:
    """Writes beside the file and renames, so that a failure or Ctrl-C keeps the old content."""
    try:
        if stream := _open_in_place(Path(file)):
            with stream:
                write_content(content, stream)
            return
        target = Path(os.path.realpath(file))
        draft = target.with_name(f".shlo-passes-{os.urandom(8).hex()}")
        try:
            with draft.open("xb") as stream:
                write_content(content, stream)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{file}: error: cannot write it: {error.strerror}") from error


def _open_in_place(file: Path) -> BinaryIO | None:
    """Opens what must not be replaced: a device, a pipe, or an open stream by a name such as `/dev/stdout`.

    Behind such a name may be a regular file that others write to as well, such as a log.
    """
    link = file
    for _ in range(_MOST_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if descriptor := re.fullmatch(_DESCRIPTOR, str(link)):
            is_ours = descriptor["process"] in (None, str(os.getpid()))
            return os.fdopen(os.dup(int(descriptor["number"])), "wb") if is_ours else link.open("ab")
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return file.open("wb") if file.exists() and not file.is_file() else None
