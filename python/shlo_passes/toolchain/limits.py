"""Refuses input that would crash the parser or the printer, which both recurse."""

import re

import numpy as np

from shlo_patterns.core.errors import InputError

MAX_INPUT_BYTES = 8 << 30
MAX_NESTING = 1000
"""Levels of brackets of any kind. The parser overflows its stack near 3,000 regions."""
MAX_ALIAS_BYTES = 1 << 30
"""The size of one alias once the aliases that it uses are expanded, as the printer expands them."""

_STRING_OR_COMMENT = re.compile(rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|//[^\n]*+')
_ALIAS_DEFINITION = re.compile(rb"([#!][\w$.-]++)\s*+=")
_ALIAS_USE = re.compile(rb"[#!][\w$.-]++")
_END_OF_ALIASES = re.compile(rb'\n\s*(?:module\b|func\.|""\()')
_AFFINE_EXPRESSION = re.compile(rb"affine_(?:map|set)\s*<(?:->|[<>]=|[^<>])*+")
_AFFINE_OPERATOR = re.compile(rb"[-+*]|div|mod")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])"))
_STEPS = bytes.maketrans(b"([{<>}])", b"\1\1\1\1\xff\xff\xff\xff")


def skeleton_of(text: bytes) -> bytes:
    """MLIR text without its comments and without the content of its strings."""
    return _STRING_OR_COMMENT.sub(lambda found: b'""' if text[found.start()] == ord('"') else b"", text)


def check_size(size: int, name: str) -> None:
    if size > MAX_INPUT_BYTES:
        raise InputError(f"{name}: error: the input is larger than the limit of {MAX_INPUT_BYTES >> 30} GiB")


def check_nesting(skeleton: bytes, name: str) -> None:
    alias_depth, alias_size = _alias_extent(skeleton)
    # Each operator of an affine expression is a level too.
    affine_depths = [len(_AFFINE_OPERATOR.findall(found)) for found in _AFFINE_EXPRESSION.findall(skeleton)]
    if max(_depth(skeleton), alias_depth, *affine_depths) > MAX_NESTING:
        raise InputError(f"{name}: error: regions, brackets or attributes nest past the limit of {MAX_NESTING} levels")
    if alias_size > MAX_ALIAS_BYTES:
        raise InputError(f"{name}: error: an alias expands past the limit of {MAX_ALIAS_BYTES >> 30} GiB")


def _depth(skeleton: bytes) -> int:
    steps = skeleton.replace(b"->", b"").replace(b"<=", b"").translate(_STEPS, _NOT_BRACKETS)
    levels = np.cumsum(np.frombuffer(b"\0" + steps, np.int8), dtype=np.int32)
    # Depth counts from the lowest level so far, so that an unmatched closing bracket cannot hide later nesting.
    return int((levels - np.minimum.accumulate(levels)).max())


def _alias_extent(skeleton: bytes) -> tuple[int, int]:
    """The greatest depth and size of any expanded alias. A chain such as `#b = [#a]` nests without deep brackets."""
    extents: dict[bytes, tuple[int, int]] = {}
    pieces = _ALIAS_DEFINITION.split(skeleton)
    for alias, rest in zip(pieces[1::2], pieces[2::2], strict=True):
        body = _END_OF_ALIASES.split(rest, maxsplit=1)[0]
        named = [extents[use] for use in _ALIAS_USE.findall(body) if use in extents]
        is_location = body.lstrip().startswith(b"loc(")
        # A location is printed by alias again, so it does not grow; and its own brackets add one level.
        depth = (1 if is_location else _depth(body)) + max((depth for depth, _ in named), default=0)
        extents[alias] = depth, 0 if is_location else len(body) + sum(size for _, size in named)
    depths, sizes = zip((0, 0), *extents.values(), strict=True)
    return max(depths), max(sizes)
