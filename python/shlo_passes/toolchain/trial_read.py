"""A child process that reads bytecode from stdin and prints its outline, or crashes in its parent's place."""

import contextlib
import sys

from shlo_passes.toolchain.reading import read_trusted_bytecode
from shlo_passes.toolchain.source import Source
from shlo_patterns.core.errors import InputError

if __name__ == "__main__":
    with contextlib.suppress(InputError):  # The parent meets the same error, and reports it.
        module = read_trusted_bytecode(Source(sys.stdin.buffer.read()), allow_unregistered=True)
        sys.stdout.buffer.write(module.operation.get_asm(binary=True, large_elements_limit=16, large_resource_limit=16))
