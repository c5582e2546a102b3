"""Follows calls to their functions, and removes the functions that a rewrite leaves uncalled."""

import collections
import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

from shlo_patterns.core.errors import Decline, InputError
from shlo_patterns.core.host import Attribute, Operation, host_of
from shlo_patterns.core.walking import attributes_of, body_of, walk

_tables: contextvars.ContextVar[dict[Operation, Any] | None] = contextvars.ContextVar("tables", default=None)
_STABLEHLO_CALLERS = ("stablehlo.composite", "stablehlo.custom_call", "stablehlo.async_start")


@contextlib.contextmanager
def cached_symbols() -> Iterator[None]:
    """Makes `function_named` constant-time, for as long as no function is added or removed."""
    token = _tables.set({})
    try:
        yield
    finally:
        _tables.reset(token)


def function_named(name: str, user: Operation) -> Operation | None:
    """The symbol `name` in the module around `user`."""
    module = user.operation
    while module is not None and module.name != "builtin.module":
        module = module.parent
    if module is None:
        return None
    tables = _tables.get()
    if tables is None:
        tables = {}
    if module not in tables:
        tables[module] = host_of(module).ir.SymbolTable(module)
    return tables[module][name].operation if name in tables[module] else None


def callee(call: Operation) -> Operation:
    """The function that a `func.call` calls. Declines one whose body is not a single block."""
    name = call.attributes["callee"].value
    function = function_named(name, call)
    if function is None or len(function.regions[0].blocks) != 1:
        raise Decline(f"@{name} has no body of one block")
    return function


def callers(function: Operation) -> list[Operation]:
    """The calls of a function. Finding them takes a walk over the module."""
    name = function.attributes["sym_name"].value
    return [op for op in walk(function.parent) if op.name == "func.call" and op.attributes["callee"].value == name]


def functions_called(ops: Sequence[Operation]) -> dict[str, Operation]:
    """The functions that the ops call, directly or through others, by name."""
    found: dict[str, Operation] = {}
    pending = collections.deque(ops)
    while pending:
        user = pending.popleft()
        for name in symbols_used(user):
            if name not in found and (function := function_named(name, user)) and function.name == "func.func":
                found[name] = function
                pending.append(function)
    return found


def symbols_used(op: Operation) -> list[str]:
    """The names of the symbols that an op and its regions refer to, once for each reference."""
    ir = host_of(op).ir
    names: list[str] = []
    for inner in walk(op):
        if not inner.name.startswith("stablehlo.") or inner.name in _STABLEHLO_CALLERS:
            names.extend(_symbols_in(ir, list(attributes_of(inner).values())))
    return names


def _symbols_in(ir: Any, pending: list[Attribute]) -> Iterator[str]:
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, ir.FlatSymbolRefAttr):
            yield attribute.value
        elif isinstance(attribute, ir.SymbolRefAttr):
            yield from attribute.value
        elif isinstance(attribute, ir.ArrayAttr):
            pending.extend(attribute)
        elif isinstance(attribute, ir.DictAttr):
            pending.extend(attribute[attribute[index].name] for index in range(len(attribute)))


def erase_uncalled(module: Operation, suspects: set[str]) -> None:
    """Erases the private functions among `suspects` that nothing uses, and so on through their callees."""
    functions = {
        symbol_name(op): op.operation
        for op in body_of(module)
        if op.operation.name == "func.func" and not is_public(op)
    }
    uses = collections.Counter(symbols_used(module))
    pending = list(suspects)
    while pending:
        name = pending.pop()
        if name in functions and not uses[name]:
            function = functions.pop(name)
            callees = symbols_used(function)
            uses.subtract(callees)
            pending.extend(callees)
            function.erase()


def symbol_name(function: Operation) -> str:
    name: bytes = function.attributes["sym_name"].value_bytes
    try:
        return name.decode()
    except UnicodeDecodeError:
        raise InputError(f"the function name {name!r} is not UTF-8") from None


def is_public(function: Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"
