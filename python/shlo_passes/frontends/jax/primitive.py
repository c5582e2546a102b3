"""The JAX primitive behind `jit`, whose lowering is a rewritten module.

Each rule transforms the function inside and wraps the result again, so whatever JAX derives from
that function (batched, tangent or backward) is rewritten as well.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

import jax
from shlo_patterns.core.errors import UsageError

Rewriter = Callable[[bytes], bytes]
"""From one portable artifact to another."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Program:
    """A traced function from arrays to a list of arrays."""

    function: Callable[..., Sequence[Any]]
    argument_types: Sequence[Any]
    result_types: Sequence[Any]
    rewriter: Rewriter

    def __repr__(self) -> str:
        return "<rewritten>"

    @functools.cached_property
    def _exported(self) -> Any:
        specs = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in self.argument_types]
        exported = jax.export.export(jax.jit(self.function))(*specs)
        return dataclasses.replace(exported, mlir_module_serialized=self.rewriter(exported.mlir_module_serialized))

    def run(self, *arguments: Any) -> Sequence[Any]:
        return list(self._exported.call(*arguments))


def call_rewritten(function: Callable[..., Any], rewriter: Rewriter, *arguments: Any) -> Any:
    """`function(*arguments)` as one primitive. Arguments and results are pytrees."""
    traced, result_shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    if traced.effects:
        raise UsageError("jit cannot rewrite a function with effects, such as jax.debug.print or a callback")
    # A tracer that the function closes over becomes an argument. Other constants stay for patterns to see.
    is_captured = [isinstance(constant, jax.core.Tracer) for constant in traced.consts]
    captured, fixed = _split(traced.consts, is_captured)
    jaxpr, count = traced.jaxpr, len(captured)

    def flat(*arrays: Any) -> Sequence[Any]:
        return list(jax.core.eval_jaxpr(jaxpr, _merge(arrays[:count], fixed, is_captured), *arrays[count:]))

    operands = [*captured, *jax.tree.leaves(arguments)]
    program = _Program(flat, [jax.typeof(operand) for operand in operands], traced.out_avals, rewriter)
    return jax.tree.unflatten(jax.tree.structure(result_shapes), _primitive.bind(*operands, program=program))


def _batch(arguments: Sequence[Any], axes: Sequence[int | None], *, program: _Program) -> Any:
    results = call_rewritten(jax.vmap(program.function, in_axes=tuple(axes)), program.rewriter, *arguments)
    return results, [0] * len(results)


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, program: _Program) -> Any:
    """The tangents come from a call of their own, which is linear in them and so can be transposed."""
    moves = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    is_inexact = [jnp.issubdtype(type_.dtype, jnp.inexact) for type_ in program.result_types]

    def tangents_of(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        moving, still = _split(primals, moves)
        return jax.linearize(_restricted(program, moves, still, is_inexact), *moving)[1](*tangents)

    results = _primitive.bind(*primals, program=program)
    moved = call_rewritten(tangents_of, program.rewriter, primals, _split(tangents, moves)[0])
    zeros = [ad.Zero(type_.to_tangent_aval()) for type_ in _split(program.result_types, is_inexact)[1]]
    return results, _merge(moved, zeros, is_inexact)


def _transpose(cotangents: Sequence[Any], *arguments: Any, program: _Program) -> Any:
    is_linear = [ad.is_undefined_primal(argument) for argument in arguments]
    is_used = [not isinstance(cotangent, ad.Zero) for cotangent in cotangents]
    linear_types, known = _split(program.argument_types, is_linear)[0], _split(arguments, is_linear)[1]

    def pull_back(known: Sequence[Any], cotangents: Sequence[Any]) -> Any:
        return jax.linear_transpose(_restricted(program, is_linear, known, is_used), *linear_types)(cotangents)

    pulled = call_rewritten(pull_back, program.rewriter, known, _split(cotangents, is_used)[0])
    return _merge(pulled, [None] * len(known), is_linear)


def _restricted(program: _Program, is_free: Sequence[bool], bound: Sequence[Any], is_kept: Sequence[bool]) -> Any:
    """The program as a function of some of its arguments, that gives some of its results."""
    return lambda *free: _split(program.function(*_merge(free, bound, is_free)), is_kept)[0]


def _split(items: Sequence[Any], mask: Sequence[bool]) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(items, mask, strict=True))
    return [item for item, chosen in pairs if chosen], [item for item, chosen in pairs if not chosen]


def _merge(chosen: Sequence[Any], others: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    sources = {True: iter(chosen), False: iter(others)}
    return [next(sources[is_chosen]) for is_chosen in mask]


def _run(*arguments: Any, program: _Program) -> Sequence[Any]:
    return program.run(*arguments)


_primitive = Primitive("shlo_passes_call")
_primitive.multiple_results = True
_primitive.def_impl(_run)
_primitive.def_abstract_eval(lambda *_, program: program.result_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True))
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
