"""Reads bytecode in a child process first.

Damaged or deeply nested bytecode can crash its reader, and cannot be scanned in advance as text can.
"""

import contextlib
import subprocess
import sys

from shlo_passes.toolchain.limits import check_nesting, skeleton_of
from shlo_passes.toolchain.reading import read_trusted_bytecode
from shlo_passes.toolchain.source import Source
from shlo_patterns.core.errors import InputError

_TRIAL_SECONDS = 600


def check_bytecode(source: Source) -> None:
    # The child gets our import path, which a script or a notebook may have added to.
    program = f"import sys; sys.path = sys.argv[1:]; from {__name__} import print_outline; print_outline()"
    command = [sys.executable, "-c", program, *sys.path]
    try:
        trial = subprocess.run(command, input=source.data, capture_output=True, timeout=_TRIAL_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{source.name}: error: the bytecode was not read in {_TRIAL_SECONDS} s") from None
    if trial.returncode:
        raise InputError(f"{source.name}: error: the bytecode is damaged or nests too deeply: it crashes the reader")
    check_nesting(skeleton_of(trial.stdout), source.name)


def print_outline() -> None:
    """In the child: prints the module on stdin without its large constants."""
    with contextlib.suppress(InputError):  # The parent meets the same error, and reports it.
        module = read_trusted_bytecode(Source(sys.stdin.buffer.read()), allow_unregistered=True)
        sys.stdout.buffer.write(module.operation.get_asm(binary=True, large_elements_limit=16, large_resource_limit=16))
