"""Steps that read and write at indices, and that sort."""

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from shlo_passes.probing.programs.scope import Scope, Traced, kind_of, step


def _subscripts(s: Scope, x: Traced, *, is_unique: bool = False) -> tuple[Traced, ...]:
    """NumPy's subscripts, with arrays on one or two axes. If `is_unique`, they name no element twice."""
    axes, shape = s.axes(x)[:2], s.shape(s.one_of(0, 1, 1, 1, 2))
    if is_unique:
        shape = (s.between(1, x.shape[axes[0]]),)[: len(shape)]
    subscripts: list[Traced] = [s.one_of(*[slice(None)] * 6, slice(size // 2, None)) for size in x.shape]
    for axis in axes:
        if is_unique and shape and axis == axes[0]:
            places = s.shuffled(x.shape[axis] + s.one_of(0, 0, 2))
            subscripts[axis] = s.given(np.array(places[: shape[0]], np.int32))
        else:
            subscripts[axis] = s.indices(shape, x.shape[axis])
    return tuple(subscripts)


@step(5, rank=1)
def _read(s: Scope, x: Traced) -> Traced:
    return x.at[_subscripts(s, x)].get(mode=s.one_of(None, None, "clip", "fill"), fill_value=1)


@step(2, rank=1)
def _take(s: Scope, x: Traced) -> Traced:
    axis, mode = s.axis(x), s.one_of("clip", "fill" if s.has_special_values else "clip")
    if s.chance(0.4):
        return jnp.take(x, s.indices(s.shape(s.between(1, 2)), x.shape[axis]), axis, mode=mode)
    shape = [s.size() if dim == axis else size for dim, size in enumerate(x.shape)]
    return jnp.take_along_axis(x, s.indices(shape, x.shape[axis]), axis, mode=mode)


@step(5, rank=1)
def _write(s: Scope, x: Traced) -> Traced:
    ways = ["set", "set", "add", "add", "max", "min", *["multiply"] * (not s.is_differentiated)]
    way = s.one_of(*ways) if kind_of(x.dtype) != "b" else s.one_of("set", "max")
    places = x.at[_subscripts(s, x, is_unique=way == "set")]
    return getattr(places, way)(s.like(places.get()) if s.chance(0.7) else s.fresh((), x.dtype))


@step(1.5, rank=1)
def _write_at_fixed_places(s: Scope, x: Traced) -> Traced:
    axis = s.axis(x)
    start = s.between(0, x.shape[axis] - 1)
    places = x.at[(slice(None),) * axis + (s.one_of(start, slice(start, None), slice(start, None, 2)),)]
    return s.one_of(places.set, places.max if x.dtype == bool else places.add)(s.like(places.get()))


@step(3.5, rank=1)
def _window(s: Scope, x: Traced) -> Traced:
    axes = s.axes(x)
    starts = [s.indices((), n).astype("int32") if dim in axes else np.int32(0) for dim, n in enumerate(x.shape)]
    window = lax.dynamic_slice(x, starts, [s.between(1, n) if dim in axes else n for dim, n in enumerate(x.shape)])
    return window if s.chance(0.5) else lax.dynamic_update_slice(x, s.like(window), starts)


@step(1.5, "fi", rank=1)
def _by_class(s: Scope, x: Traced) -> Traced:
    count = s.size()
    classes = s.indices(x.shape[:1], count).astype("int32")
    return s.one_of(
        lambda: jnp.zeros((count, *x.shape[1:]), x.dtype).at[classes].add(x),
        lambda: jnp.tensordot(nn.one_hot(classes, count, dtype=x.dtype), x, (0, 0)),
        lambda: nn.one_hot(classes, count, dtype=x.dtype) @ s.fresh((count, s.size()), x.dtype),
        lambda: jnp.bincount(classes, length=count),
    )()


@step(3, "fiu", rank=1)
def _sort(s: Scope, x: Traced) -> Traced:
    axis = s.axis(x)
    return s.one_of(
        lambda: jnp.sort(x, axis, descending=s.chance(0.3)),
        lambda: jnp.argsort(x, axis, descending=s.chance(0.3)),
        lambda: lax.sort((x, s.like(x, s.dtype("fi"))), axis, num_keys=s.between(1, 2)),
        lambda: lax.top_k(x, s.between(1, x.shape[-1])),
    )()


@step(0.6, "fi", differentiable=False)
def _search(s: Scope, x: Traced) -> Traced:
    edges = s.given(np.sort(s.numbers().integers(-4, 5, s.size())).astype(x.dtype))
    return jnp.searchsorted(edges, x, s.one_of("left", "right"), method=s.one_of("scan", "compare_all"))
