"""`Source`: the bytes of one input, with the name that messages call it by."""

import codecs
import io
import os
import re
import stat
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from shlo_passes.toolchain.limits import check_size
from shlo_patterns.core.errors import InputError

STDIN = "<stdin>"
SPLIT_MARKER = "// -----"
_BYTECODE_MAGIC = b"ML\xefR"
_BLOCK_BYTES = 1 << 20
# UTF-32's marks begin with UTF-16's, so they come first.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Source:
    content: bytes | Path
    """Bytecode, or text in UTF-8 or another encoding that extends ASCII. A file is not kept in memory."""
    name: str = STDIN

    @property
    def data(self) -> bytes:
        return self._read(-1)

    @property
    def start(self) -> bytes:
        return self._read(len(_BYTECODE_MAGIC))

    @property
    def is_bytecode(self) -> bool:
        return self.start == _BYTECODE_MAGIC

    def _read(self, size: int) -> bytes:
        try:
            with self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content) as stream:
                return stream.read(size)
        except OSError as error:
            raise InputError(f"{self.name}: error: cannot read it: {error.strerror}") from error

    def split(self, marker: str) -> list["Source"]:
        """The parts between the marker's lines, which may be comments. Blank lines in front keep the line numbers."""
        if self.is_bytecode:
            return [self]
        comment = rb"" if marker.lstrip().startswith("//") else rb"(?://[ \t]*)?"
        marker_line = rb"(?m)^[ \t]*" + comment + re.escape(os.fsencode(marker.strip())) + rb"[ \t]*\r?$"
        parts, lines_before = [], 0
        for part in re.split(marker_line, self.data):
            parts.append(Source(b"\n" * lines_before + part, self.name))
            lines_before += part.count(b"\n")
        return parts


def source_from(content: str | bytes, name: str = STDIN) -> Source:
    """Text in any encoding that a byte order mark names, or bytecode."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    check_size(len(data), name)
    _refuse_binary(data[:_BLOCK_BYTES], name)
    if encoding := _wide_encoding(data):
        return Source(data.decode(encoding, errors="replace").encode(), name)
    return Source(data.removeprefix(codecs.BOM_UTF8), name)


def read_source(file: str) -> Source:
    """Reads a file, or standard input for `-`."""
    name = STDIN if file == "-" else file.encode(errors="backslashreplace").decode()
    try:
        if file == "-":
            if sys.stdin is None:
                raise InputError(f"{name}: error: standard input is closed")
            return source_from(_read_bounded(sys.stdin.buffer, name), name)
        with Path(file).open("rb") as stream:
            status = os.fstat(stream.fileno())
            check_size(status.st_size, name)
            if stat.S_ISREG(status.st_mode) and name == file and not file.startswith("/dev/"):
                start = stream.read(_BLOCK_BYTES)
                _refuse_binary(start, name)
                if not start.startswith((codecs.BOM_UTF8, *_ENCODINGS)):
                    return Source(Path(file), name)
                stream.seek(0)
            return source_from(_read_bounded(stream, name), name)
    except OSError as error:
        raise InputError(f"{name}: error: cannot read it: {error.strerror}") from error


def _read_bounded(stream: BinaryIO, name: str) -> bytes:
    buffer = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        if not buffer.tell():
            _refuse_binary(block, name)
        buffer.write(block)
        check_size(buffer.tell(), name)
    return buffer.getvalue()


def _wide_encoding(data: bytes) -> str | None:
    return next((encoding for mark, encoding in _ENCODINGS.items() if data.startswith(mark)), None)


def _refuse_binary(start: bytes, name: str) -> None:
    if b"\0" in start and not start.startswith(_BYTECODE_MAGIC) and not _wide_encoding(start):
        raise InputError(
            f"{name}: error: byte {start.index(0)} is NUL, so this is binary data, but neither MLIR bytecode "
            "nor a StableHLO portable artifact (UTF-16 text needs its byte order mark)"
        )
