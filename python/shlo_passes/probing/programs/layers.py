"""Steps that combine many elements: reductions, products, convolutions and pooling."""

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from shlo_passes.probing.programs.arithmetic import per_channel
from shlo_passes.probing.programs.scope import Scope, Traced, kind_of, step


@step(8, rank=1)
def _reduce(s: Scope, x: Traced) -> Traced:
    for_kind = {"f": (jnp.mean, jnp.mean, jnp.var, nn.logsumexp), "b": (jnp.any, jnp.all) * 3}.get(kind_of(x.dtype), ())
    function = s.one_of(jnp.sum, jnp.sum, jnp.sum, jnp.max, jnp.max, jnp.min, jnp.prod, *for_kind)
    return function(x, axis=s.axes(x), keepdims=s.chance(0.4))


@step(1.5, "fi", rank=2)
def _pairwise(s: Scope, x: Traced) -> Traced:
    """Reads one value in two layouts, which a compiler that fuses must keep apart."""
    totals = s.one_of(jnp.sum, jnp.max)(x, s.axis(x))
    axis = s.axis(totals)
    combine = s.one_of(jnp.subtract, jnp.multiply, jnp.less)
    return combine(jnp.expand_dims(totals, axis), jnp.expand_dims(totals, axis + 1))


@step(2, rank=1)
def _place_of_extreme(s: Scope, x: Traced) -> Traced:
    return s.one_of(jnp.argmax, jnp.argmin)(x, s.one_of(s.axis(x), s.axis(x), None), keepdims=s.chance(0.2))


@step(0.6, "iu", rank=1, differentiable=False)
def _unusual_reduce(s: Scope, x: Traced) -> Traced:
    start, combine = s.one_of((0, lax.bitwise_or), (0, lax.bitwise_xor), (3, lax.max), (0, lambda a, b: a + b + a * b))
    axes = s.axes(x)
    # Of a single element, XLA leaves out the start, as the specification allows.
    is_single = all(x.shape[axis] == 1 for axis in axes)
    return x if start and is_single else lax.reduce(x, np.array(start, x.dtype), combine, axes)


@step(3, "fiu", rank=1)
def _cumulative(s: Scope, x: Traced) -> Traced:
    if s.chance(0.15):
        return lax.associative_scan(s.one_of(jnp.add, jnp.maximum), x, axis=s.axis(x))
    return s.one_of(lax.cumsum, lax.cumsum, lax.cumprod, lax.cummax, lax.cummin)(x, s.axis(x), reverse=s.chance(0.25))


@step(3, "f", rank=1)
def _normalize(s: Scope, x: Traced) -> Traced:
    axis = s.axis(x)
    masked = -jnp.inf if s.has_special_values else s.one_of(-1e4, jnp.finfo(x.dtype).min)
    return s.one_of(
        lambda: nn.softmax(x, axis),
        lambda: nn.log_softmax(x, axis),
        lambda: nn.softmax(jnp.where(s.like(x, bool), x, masked), axis),
        lambda: (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 1e-3),
        lambda: x / (jnp.linalg.norm(x, axis=axis, keepdims=True) + s.one_of(0, 1e-3)),
    )()


@step(4, "ffi", rank=1)
def _matrix_product(s: Scope, x: Traced) -> Traced:
    if s.chance(0.2):
        return x @ s.one_of(x, s.like(x)).mT if x.ndim > 1 else jnp.outer(x, s.like(x))
    if x.ndim > 1 and s.chance(0.3):
        return s.fresh((s.size(), x.shape[-2]), x.dtype) @ x
    product = x @ s.fresh((x.shape[-1], *s.shape(s.one_of(0, 1, 1, 1))), x.dtype)
    return product + s.fresh(product.shape[-1:], x.dtype) if s.chance(0.4) else product


@step(3, "fiu", rank=1)
def _contraction(s: Scope, x: Traced) -> Traced:
    shared = s.shuffled(x.ndim)[: s.between(1, x.ndim)]
    sizes = [*(x.shape[dim] for dim in shared), *s.shape(s.between(0, 2))]
    order, batch = s.shuffled(len(sizes)), s.between(0, len(shared) - s.chance(0.9))
    theirs = [order.index(place) for place in range(len(shared))]
    other = s.fresh([sizes[place] for place in order], x.dtype)
    wider = jnp.dtype(f"{kind_of(x.dtype)}4") if x.dtype.itemsize < 4 and s.chance(0.5) else None
    dimensions = (shared[batch:], theirs[batch:]), (shared[:batch], theirs[:batch])
    return lax.dot_general(x, other, dimensions, preferred_element_type=wider)


@step(3.5, "f", rank=3)
def _convolution(s: Scope, x: Traced) -> Traced:
    x = x.reshape(-1, *x.shape[-4:][1:]) if x.ndim > 5 else x
    space = "HWD"[: x.ndim - 2]
    layout, kernel_layout = s.one_of((f"NC{space}", f"OI{space}"), (f"N{space}C", f"{space}IO"))
    sizes = dict(zip(layout, x.shape, strict=True))
    groups = sizes["C"] if s.chance(0.2) else 2 if sizes["C"] % 2 == 0 and s.chance(0.2) else 1
    extents = {"I": sizes["C"] // groups, "O": groups * s.between(1, 3)}
    extents |= {letter: s.between(1, min(3, sizes[letter])) for letter in space}
    kernel = s.fresh([extents[letter] for letter in kernel_layout], x.dtype)
    strides, layouts = [s.one_of(1, 1, 2) for _ in space], (layout, kernel_layout, layout)
    if groups == 1 and s.chance(0.15):
        return lax.conv_transpose(x, kernel, strides, s.one_of("SAME", "VALID"), dimension_numbers=layouts)
    padding = s.one_of("SAME", "VALID", [(s.between(0, 2), s.between(0, 1)) for _ in space])
    dilation = [s.one_of(1, 1, 2) if padding == "SAME" else 1 for _ in space]
    features = lax.conv_general_dilated(x, kernel, strides, padding, None, dilation, layouts, groups)
    return per_channel(s, features) if s.chance(0.4) else features


@step(3, "fiu", rank=1)
def _pool(s: Scope, x: Traced) -> Traced:
    axes = s.one_of(s.axes(x), range(1, x.ndim - 1) or [0], range(2, x.ndim) or [0])
    window = [s.between(1, min(3, size)) if dim in axes else 1 for dim, size in enumerate(x.shape)]
    strides, padding = [s.one_of(1, size) for size in window], s.one_of("SAME", "VALID")
    dilation = [s.one_of(1, 1, 1, 2) if padding == "SAME" and not s.is_differentiated else 1 for _ in window]
    low, high = (-np.inf, np.inf) if kind_of(x.dtype) == "f" else (jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max)
    start, combine = s.one_of((low, lax.max), (low, lax.max), (high, lax.min), (0, lax.add), (0, lax.add))
    return lax.reduce_window(x, np.array(start, x.dtype), combine, window, strides, padding, None, dilation)


@step(0.3, "f", rank=1)
def _spectrum(s: Scope, x: Traced) -> Traced:
    # Which bins a NaN or an infinity reaches depends on the algorithm.
    signal = jnp.where(jnp.isfinite(x), x, 0).astype("float32")
    spectrum = s.one_of(jnp.fft.rfft, jnp.fft.fft)(signal, axis=s.axis(x))
    return s.one_of(jnp.abs, jnp.real, jnp.imag)(spectrum)
