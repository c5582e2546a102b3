"""Replaces a file whole or not at all."""

import os
from pathlib import Path

from shlo_patterns.core.errors import InputError


def write_atomically(file: str | Path, data: bytes) -> None:
    """Writes beside the file and renames, so that a failure or Ctrl-C keeps the old content."""
    try:
        if Path(file).exists() and not Path(file).is_file():  # A device or a pipe cannot be replaced.
            Path(file).write_bytes(data)
            return
        target = Path(os.path.realpath(file))
        draft = target.with_name(f".shlo-passes-{os.urandom(8).hex()}")
        try:
            with draft.open("xb") as stream:
                stream.write(data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{file}: error: cannot write it: {error.strerror}") from error
