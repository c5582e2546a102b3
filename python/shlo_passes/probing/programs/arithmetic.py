"""Steps that work element by element."""

import jax
import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import special

from shlo_passes.probing.programs.scope import Scope, Traced, converted, kind_of, step


@step(16, "fiu")
def _arithmetic(s: Scope, x: Traced) -> Traced:
    return s.one_of(jnp.add, jnp.subtract, jnp.subtract, jnp.multiply)(*s.pair(x))


@step(3, "fi", rank=1)
def per_channel(s: Scope, x: Traced) -> Traced:
    axis = s.axis(x)
    vector = lax.broadcast_in_dim(s.fresh([x.shape[axis]], x.dtype), x.shape, [axis])
    return s.one_of(jnp.add, jnp.subtract, jnp.multiply, jnp.multiply)(*s.one_of((x, vector), (vector, x)))


@step(4, "f")
def _quotient(s: Scope, x: Traced) -> Traced:
    return jnp.divide(*s.pair(x))


@step(4)
def _extreme(s: Scope, x: Traced) -> Traced:
    return s.one_of(jnp.maximum, jnp.minimum)(*s.pair(x))


@step(3, "fiu")
def _division(s: Scope, x: Traced) -> Traced:
    divisor = s.partner(x)
    divisor = (divisor or 5) if isinstance(divisor, int | float) else jnp.where(divisor == 0, 3, divisor)
    return s.one_of(jnp.floor_divide, jnp.remainder, jnp.remainder, jnp.fmod)(x, divisor)


@step(4, "fiu")
def _folded_away(s: Scope, x: Traced) -> Traced:
    """What a converter removes, so that the ops before and after it meet."""
    return s.one_of(
        lambda: x * 1,
        lambda: jnp.ones_like(x) * x,
        lambda: x + 0,
        lambda: jnp.negative(-x),
        lambda: x[None].sum(0, dtype=x.dtype),
        lambda: x[..., None].max(-1),
        lambda: x.T.T,
        lambda: x.ravel().reshape(x.shape),
        lambda: jnp.where(True, x, 0),
        lambda: lax.stop_gradient(x),
        lambda: x * (jnp.arange(3).sum() - 2).astype(x.dtype),
    )()


@step(7, "f")
def _everyday_function(s: Scope, x: Traced) -> Traced:
    activations = nn.relu, nn.relu6, nn.sigmoid, nn.silu, nn.gelu, nn.softplus, nn.elu, nn.leaky_relu, nn.hard_swish
    return s.one_of(jnp.exp, jnp.tanh, jnp.sin, jnp.cos, special.erf, jnp.reciprocal, *activations)(x)


@step(3, "f")
def _function_of_positives(s: Scope, x: Traced) -> Traced:
    function = s.one_of(jnp.sqrt, lax.rsqrt, jnp.log, jnp.log1p, jnp.log2, lambda y: y**1.5, lambda y: y**-0.5)
    return function(x if s.has_special_values and s.chance(0.5) else abs(x) + s.one_of(0.001, 0.5, 1))


@step(2, "f")
def _rare_function(s: Scope, x: Traced) -> Traced:
    of_fractions = jnp.arcsin, jnp.arccos, jnp.arctanh, special.erfinv
    if s.chance(0.2):
        return s.one_of(*of_fractions)(jnp.clip(x, -0.9, 0.9))
    hyperbolic = jnp.sinh, jnp.cosh, jnp.arcsinh
    return s.one_of(jnp.expm1, jnp.exp2, jnp.cbrt, jnp.tan, jnp.arctan, special.erfc, nn.log_sigmoid, *hyperbolic)(x)


@step(1.5, "f")
def _function_of_two(s: Scope, x: Traced) -> Traced:
    functions = jnp.arctan2, jnp.hypot, jnp.logaddexp, jnp.copysign, jnp.fmax, lambda a, b: jnp.power(abs(a) + 0.5, b)
    return s.one_of(*functions)(*s.pair(x))


@step(2.5, "f")
def _rounding(s: Scope, x: Traced) -> Traced:
    return s.one_of(jnp.floor, jnp.ceil, jnp.round, jnp.trunc, lax.round, lambda y: lax.reduce_precision(y, 5, 7))(x)


@step(4, "fiu")
def _sign_or_power(s: Scope, x: Traced) -> Traced:
    return s.one_of(jnp.abs, jnp.negative, jnp.sign, jnp.square, lambda y: y**3)(x)


@step(2, "fiu")
def _clamp(s: Scope, x: Traced) -> Traced:
    if s.chance(0.3):
        return lax.clamp(s.like(x), x, s.fresh(s.one_of((), x.shape), x.dtype))
    return jnp.clip(x, s.one_of(0, 1, s.partner(x)), s.one_of(1, 6))


def _predicate(s: Scope, x: Traced) -> Traced:
    if kind_of(x.dtype) == "f" and s.chance(0.15):
        return s.one_of(jnp.isnan, jnp.isfinite, jnp.isinf, jnp.signbit)(x)
    return s.one_of(jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal, jnp.equal, jnp.not_equal)(*s.pair(x))


step(3)(_predicate)


@step(5)
def _select(s: Scope, x: Traced) -> Traced:
    mask = _predicate(s, x) if s.chance(0.6) else s.fresh(x.shape[s.between(0, x.ndim) :], bool)
    if not s.chance(0.7):
        return jnp.where(mask, x, jnp.zeros((), x.dtype))
    choices = s.pair(x)
    try:
        return jnp.where(mask, *choices)
    except ValueError:  # The mask and the partner have grown in different ways.
        return jnp.where(mask, x, -x if kind_of(x.dtype) != "b" else ~x)


@step(5)
def _convert(s: Scope, x: Traced) -> Traced:
    return converted(x, s.dtype(s.one_of("f", "f", "iu", "fiub")))


@step(3, "iub")
def _logic(s: Scope, x: Traced) -> Traced:
    return ~x if s.chance(0.2) else s.one_of(jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor)(*s.pair(x))


@step(1.5, "iu")
def _bits(s: Scope, x: Traced) -> Traced:
    if s.chance(0.2):
        return s.one_of(lax.population_count, lax.clz)(x)
    width = 8 * x.dtype.itemsize
    amount = jnp.full_like(x, s.one_of(1, 3, width - 1)) if s.chance(0.6) else s.like(x) % (width + s.one_of(0, 2))
    return s.one_of(lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical)(x, amount)


@step(0.4, "f")
def _bitcast(s: Scope, x: Traced) -> Traced:
    return lax.bitcast_convert_type(jnp.nan_to_num(x), jnp.dtype(f"{s.one_of('i', 'u')}{x.dtype.itemsize}"))


@step(0.3, "f")
def _barrier(s: Scope, x: Traced) -> Traced:
    return lax.optimization_barrier((x, s.like(x)))


@step(0.2, "f")
def _random_numbers(s: Scope, x: Traced) -> Traced:
    key = jax.random.wrap_key_data(s.given(s.array([2], "uint32")))
    return jnp.where(jax.random.bernoulli(key, 0.5, x.shape), x, 0) if s.chance(0.5) else jax.random.bits(key, x.shape)
