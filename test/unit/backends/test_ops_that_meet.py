"""Programs on which a real back end has failed after legalizing, because of what stands beside an op."""

import functools
from contextlib import ExitStack

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from litert_support import floats, lowered

from shlo_passes import rewrite
from shlo_passes.backends.isolated import Isolated
from shlo_passes.backends.lookup import back_end_named

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

_FAR = np.float32([3e6, -1e9, 1e20, -1e30, 3e38, 0.5, np.inf, np.nan])
_KERNEL = floats(4, 4, 4, 4)
_ZEROS = np.float32([[-0.0, 0, -0.0, 0, -2, np.nan], [0, -0.0, -0.0, 0, -0.0, 1]])
_TABLE = np.arange(10, dtype=np.int32).reshape(2, 5)


def functions_of_far_numbers(x):
    return jnp.sin(x), jnp.cos(x), jnp.tan(x), jax.nn.sigmoid(x), lax.logistic(-x)


def functions_near_overflow(x, logits):
    roots = jnp.sqrt(x), lax.rsqrt(x) * 1e19, x**0.5
    return *roots, jnp.log(x), jnp.log1p(x), jnp.arcsinh(x), jnp.exp(logits), jnp.expm1(logits)


def zeros_that_are_read(x, y):
    images = jnp.stack([x, y, y, x]).reshape(1, 4, 3, 2)
    extremes = jnp.maximum(x, y), jnp.minimum(x, y), jnp.minimum(x, 0), lax.clamp(0.0, x, 6.0), lax.clamp(y, x, 6.0)
    folds = images.max(1), images.min(1), lax.reduce_window(images, -jnp.inf, lax.max, (1, 2, 1, 1), (1,) * 4, "SAME")
    return [1 / zeros for zeros in (*extremes, *folds, jnp.sign(x))], lax.top_k(jax.nn.relu(x), 6)[1]


def exponentials_of_one_number(x):
    return jnp.exp(x), jnp.maximum(jnp.exp(x), x), jnp.exp(-abs(jnp.broadcast_to(x, (3, 4)))), jax.nn.logsumexp(x)


def products_of_transposes(x, y):
    blocks = y, jnp.ones_like(y), lax.optimization_barrier(jnp.asarray(_KERNEL[0, :2]))
    flat = [x.T @ block.transpose(2, 0, 1).reshape(4, 8) for block in blocks]
    return *flat, *(lax.dot_general(x + 1, block, (([0], [2]), ([], []))) for block in blocks)


def one_function_of_a_constant_and_an_argument(x):
    function = jax.jit(lambda y: jax.nn.logsumexp(y) + jnp.exp(y * y[0]))
    return function(x / 9) - function(jnp.ones_like(x))


def depthwise_of_narrow_numbers(x, integers):
    convolve = functools.partial(lax.conv_general_dilated, window_strides=(1, 1), padding="SAME", feature_group_count=4)
    kernel = jnp.asarray(_KERNEL[:, :1].astype(np.float16))
    whole = convolve(integers, integers.reshape(4, 1, 3, 3), preferred_element_type=np.int32)
    return convolve(x.astype(np.float32), kernel.astype(np.float32)), whole


def sums_of_what_folds_to_one_number(x):
    read = jnp.take_along_axis(lax.select(False, x, jnp.zeros_like(x)), x % 2, 1, mode="clip")
    return [(term + 3).sum(1) for term in (read, x * 0, x | -1, x ^ x, 0 << x)]


def gated_convolutions(x, gate):
    features = lax.conv_general_dilated(x, _KERNEL, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return features * gate, (lax.conv(x, _KERNEL, (1, 1), "SAME") + 1) * gate


def scaled_convolutions(x):
    scales = jnp.asarray([1.0, -2.0, 3.0, 0.5])
    last = lax.conv_general_dilated(x, _KERNEL, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    first = lax.conv(x, _KERNEL, (1, 1), "SAME")
    return first * lax.broadcast_in_dim(scales, x.shape, [1]), last * lax.broadcast_in_dim(scales, x.shape, [2])


def scan_of_one_element(x, i):
    terms = jnp.broadcast_to(lax.dynamic_slice(x, [i], [1])[0], 4)
    return lax.scan(lambda h, step: (step[0] * h + step[1],) * 2, 52, (np.int32([7, -1, -8, -3]), terms))[1]


def unused_branches(x, i):
    branches = [lambda y: y[np.int32([1, 0, 1, 1])], lambda y: lax.scan(lambda h, row: (h + row,) * 2, y[0], y)[1]]
    return jnp.concatenate([lax.switch(i, branches, x), x + 1])[4:]


def updates_behind_a_barrier(x):
    first, second = x + 1, x * 2
    added = lax.optimization_barrier(first).at[::2].add(5)
    return first, added, second, lax.dynamic_update_slice(lax.optimization_barrier(second), -x[:2], (1, 0))


def padded(x):
    return jnp.pad(x.T, ((0, 0), (1, 0)), constant_values=2)


def written_twice(x):
    return (
        jnp.pad(padded(x), 1),
        lax.dynamic_update_slice(jnp.zeros((30, 9)), padded(x + 1), (1, 1)),
        lax.reduce_window(padded(x + 2), -jnp.inf, lax.max, (2, 2), (1, 1), "SAME"),
        lax.conv(padded(x + 3)[None, None], np.ones((1, 1, 3, 3), np.float32), (1, 1), "SAME"),
    )


def halves_of_a_comparison(x, y):
    same = (x[:, ::-2, 0, :2] == y).transpose(1, 0, 2)
    return same[..., 1:], same[..., :1]


def windows_at(x, starts):
    return jax.vmap(jax.vmap(lambda start: lax.dynamic_slice(x, start, (2, 2, 2))))(starts)


PROGRAMS = {
    "litert": {
        "exponentials of one NaN": (exponentials_of_one_number, np.float32([np.nan])),
        "one function of a constant and an argument": (one_function_of_a_constant_and_an_argument, floats(17)),
        "zeros that the converter finds": (
            lambda x, i: (x * (i != i), 1 / jnp.tril(x[None, :1], -1), x[:1] * jnp.tanh(jnp.zeros(1))[i[:1]]),
            np.float32([np.inf, np.nan, 2]),
            np.int32([0, 1, 2]),
        ),
        "a class that is out of range": (lambda x: x * jax.nn.one_hot(np.int32([-2]), 2).T, _FAR.reshape(2, 4)),
        "functions at rank 5": (lambda x: (lax.erf(x), jnp.cbrt(x)), _ZEROS.reshape(2, 1, 3, 1, 2)),
        "gated convolutions": (gated_convolutions, floats(2, 4, 4, 4), floats(2, 4, 4, 4)[::-1].copy()),
        "sines between layers": (lambda x: jnp.sin(x @ _KERNEL[0, 0]) @ _KERNEL[1, 1], floats(2, 3, 4)),
        "products of transposes": (products_of_transposes, floats(4, 4), floats(2, 4, 4)),
        "functions of far numbers": (functions_of_far_numbers, _FAR),
        "functions near overflow": (
            functions_near_overflow,
            np.float32([3.4e38, 2.5e38, 1e38, 2.0**126, 2.0**-126, 4, 0, np.inf, np.nan]),
            np.float32([88.7, 88.4, 88.8, 177, 0, -87, -np.inf, np.inf, np.nan]),
        ),
        "zeros whose sign is read": (zeros_that_are_read, *_ZEROS),
        "rotated keys": (
            lambda q, k: q @ k.transpose(2, 3, 0, 1).reshape(4, 4, 4),
            floats(4, 3, 4),
            floats(4, 4, 2, 2),
        ),
        "a batch of rotated units": (
            lambda x, y: jnp.einsum("kb,ijbk->bij", x, y),
            floats(1, 5),
            floats(1, 6, 5, 1),
        ),
        "heads joined into an image": (
            lambda x, w: (
                jnp.tensordot(x, w, 2).reshape(1, 2, 2, 5),
                (jnp.tanh(x).reshape(4, 6) @ w.reshape(6, 5)).reshape(1, 4, 1, 5),
            ),
            floats(1, 4, 2, 3),
            floats(2, 3, 5),
        ),
        "a square that is transposed between reshapes": (
            lambda x, y: (x.reshape(4, 4).T @ y).reshape(2, 2, 4),
            floats(2, 2, 4),
            floats(4, 4),
        ),
        "a scale for each channel or row": (scaled_convolutions, floats(1, 4, 4, 4)),
        "a negated convolution of one pixel": (lambda x: -lax.conv(x, _KERNEL, (1, 1), "VALID"), floats(1, 4, 4, 4)),
        "squares of transposed matrices": (
            lambda x: ((y := x.transpose(2, 0, 1)) @ y, jnp.einsum("ijb,jkb->bik", x + 1, x + 1)),
            floats(2, 2, 3),
        ),
        "a function of bools": (lambda x: (lax.erfc((x > 0).astype("float32")), lax.erfc(x.T)), floats(2, 3)),
        "a cube between transposes": (lambda x: x.transpose(0, 1, 3, 2)[0].transpose(1, 0, 2), floats(1, 3, 3, 3)),
        "short vectors": (lambda x: x / jnp.linalg.norm(x, axis=-1, keepdims=True), floats(2, 3) * 1e-8),
        "classes out of range": (lambda i: jax.nn.one_hot(i, 4) @ _KERNEL[0, 0], np.int32([0, 3, -1, 7])),
        "a row of ones": (lambda x: jnp.ones((4, 1, 4)) @ x.mT, floats(4, 4, 4)),
        "a difference that is not finite": (lambda x, y: x + (y - y), floats(8), _FAR),
        "constants that cancel": (lambda x: x * ((c := jnp.asarray(_KERNEL[0, 0, :2].ravel())) + -c), _FAR),
        "a pad that is spread out": (lambda x: lax.pad(jnp.pad(x, 1), 0.0, [(0, 0, 1)]), floats(3)),
        "columns of short integers": (lambda x: x[:, np.int32([1, 0])], np.arange(8, dtype=np.int16).reshape(2, 2, 2)),
        "a scan over one element that is picked at run time": (scan_of_one_element, np.int32([5, 6]), np.int32(7)),
        "a product to a scalar": (lambda x, y: jnp.tensordot(x, y, (1, 0)).reshape(()), floats(1, 3, 1), floats(3)),
        "a negative zero from an outer product": (
            lambda x, y: 1 / jnp.tensordot(x, y, 0),
            np.float32([0, 1]),
            np.float32([-2, 2]),
        ),
        "a transposed constant that is not folded": (lambda x: x + (1 - lax.cummin(_TABLE[:, ::-1], 1).T), _TABLE.T),
        "a reduction of a broadcast in a call": (lambda x: jnp.broadcast_to(x, (8, *x.shape)).var(2), floats(8, 1, 4)),
        "integers tiled at rank 6": (
            lambda x: jnp.broadcast_to(x.reshape(1, 1, 1, 1, 1, 3), (1, 1, 1, 1, 2, 3)).reshape(1, 1, 6),
            np.int32([1, 2, 3]),
        ),
        "a vector that is tiled at rank 6 and flattened": (
            lambda x: jnp.broadcast_to(x.reshape(1, 1, 1, 1, 1, 2), (3, 1, 4, 1, 5, 2)).ravel(),
            floats(2),
        ),
        "a grid in f16": (lambda x: (x, lax.broadcasted_iota("float32", (2, 4, 2), 1).astype("float16")), floats(1)),
        "windows of three dimensions": (
            windows_at,
            floats(3, 3, 4),
            np.arange(18, dtype=np.int32).reshape(2, 3, 3) % 3,
        ),
        "ones that are sorted along": (lambda x: lax.sort((x, jnp.ones(70)), num_keys=1), floats(70)),
        "an exponential that is summed and divided": (lambda x: ((e := jnp.exp(x)).sum(1), e / x), floats(2, 3)),
        "an exponential of a triangle at rank 6": (
            lambda x: jnp.exp(jnp.tril(x.mT)),
            np.resize(_FAR, (2, 1, 1, 2, 2, 4)),
        ),
        "exponentials of constants": (lambda x: x * jnp.exp(jnp.float32([88.5, 90])), floats(2) / 9),
        "a quotient by an exponential": (lambda x: 1 / jnp.exp(x), _FAR),
        "an empty tensor of rank 7": (lambda x: x.argmax(1).ravel().sum(), np.zeros((2, 1, 3, 1, 1, 3, 0), np.int32)),
    },
    "iree": {
        "depthwise convolutions of narrow numbers": (
            depthwise_of_narrow_numbers,
            floats(1, 4, 3, 3).astype(np.float16),
            (9 * floats(1, 4, 3, 3)).astype(np.int8),
        ),
        "the greatest few, twice": (lambda x: (lax.top_k(x, 2)[1], lax.top_k(x, 4)[0]), floats(3, 9)),
        "the greatest of many long rows": (lambda x: lax.top_k(x, 8), floats(300, 500)),
        "a lookup in sums of every other flag": (
            lambda x, i: ((y := x[::2].astype(jnp.bfloat16)) + y).at[i].get(mode="clip").astype(np.float32),
            np.array([True, False, False, True]),
            np.int32([1, 0, 0, 1]),
        ),
        "sums of what folds to one number": (sums_of_what_folds_to_one_number, _TABLE),
        "the triangle of one element": (
            lambda x, y: ((z := jnp.triu(x, 1).T.reshape(()) * y) == 9, lax.optimization_barrier(z)),
            np.int32([[4]]),
            np.int32(2),
        ),
        "zeros whose sign is read": (zeros_that_are_read, *_ZEROS),
        "written twice": (written_twice, floats(6, 21)),
        "a reverse of a cropped tensor": (
            lambda x: lax.pad(x, 0.0, [(0, 0, 0), (0, 0, 0), (-1, 0, 0)])[::-1, ::-1],
            floats(3, 5, 2),
        ),
        "an argument that is updated and returned": (
            lambda x, y: (lax.dynamic_update_slice(x.ravel(), y, [3]), x[None]),
            floats(8, 33),
            floats(24),
        ),
        "a tensor that is scattered into itself": (lambda x: (y := x + 1).at[2 - jnp.arange(3)].set(y), floats(3, 2)),
        "a scatter into a slice, and a pad of it": (
            lambda x, y: jnp.pad(x[1:].at[2::2].add(y), 1),
            floats(9),
            floats(3),
        ),
        "a loop in a branch that is dead code": (unused_branches, floats(4, 3), np.int32(1)),
        "updates behind a barrier": (updates_behind_a_barrier, floats(4, 3)),
        "squared distances": (lambda x: (s := (x * x).sum(1))[:, None] + s - 2 * x @ x.T, floats(5, 3)),
        "a symmetric softmax": (lambda x: (p := jax.nn.softmax(x)) + p.T, floats(5, 5)),
        "an outer product of sums": (lambda x: jnp.tensordot(x.sum(1), x.sum(1), 0), floats(5, 3)),
        "a result that is also updated": (
            lambda x: (y := x @ x.T, lax.iota("int32", 1), y.at[np.int32([0]), np.int32([0])].add(-1)),
            floats(3, 2),
        ),
        "a reverse of the greatest": (lambda x: lax.top_k(x, 1)[1][:, ::-1], floats(3, 3, 2, 2, 3)),
        "a stride over one element": (halves_of_a_comparison, floats(2, 1, 1, 3).round(), floats(2, 1, 2).round()),
        "one element that is read twice": (lambda x: ((one := x[1:2][None]), one + 1), floats(2)),
        "a long sort of half precision": (lambda x: jnp.sort(x.astype("float32")), floats(9000).astype("float16")),
        "one number that is sorted along": (lambda x: lax.sort((x, jnp.full(17, x[0])), num_keys=1), floats(17)),
    },
    "coreml": {
        "zeros whose sign is read": (zeros_that_are_read, *_ZEROS),
        "one of a few joined elements": (
            lambda x, y: jnp.concatenate([x, y]).at[jnp.int32(0)].get(mode="promise_in_bounds"),
            floats(1),
            floats(3),
        ),
        "a loop without arguments": (lambda: lax.while_loop(lambda x: x.sum() < 9, lambda x: x * x + 1, jnp.ones(3)),),
    },
}


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(Isolated(back_end_named(name))))


def assert_right(back_end, options, function, *inputs):
    model = back_end.convert(rewrite(lowered(function, *inputs), f"legalize{{{options}}}"))
    results = back_end.run(model, [*map(np.asarray, inputs)])
    for result, wanted in zip(results, jax.tree.leaves(jax.jit(function)(*inputs)), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "title"), [(name, title) for name in PROGRAMS for title in PROGRAMS[name]])
def test_the_back_end_gives_the_numbers_of_xla(started, name, title):
    assert_right(started(name), f"backend={name}", *PROGRAMS[name][title])


def test_far_angles_are_right_under_a_lower_limit_on_ranks(started):
    assert_right(started("litert"), "backend=litert max-rank=4", functions_of_far_numbers, _FAR)


def test_both_transposes_of_a_product_hold_for_finite_numbers_too(started):
    options = "backend=litert assume-finite=true"
    assert_right(started("litert"), options, products_of_transposes, floats(4, 4), floats(2, 4, 4))


def test_a_norm_and_a_softmax_of_a_square_stay_fused():
    text = lowered(lambda x: jax.nn.softmax(jax.nn.standardize(x @ x.T) + x), floats(4, 4))
    assert "optimization_barrier" not in rewrite(text, "legalize{backend=iree}")


def test_an_empty_result_needs_no_barrier():
    text = lowered(lambda x, y: (jnp.sort(x, 0).T + 1, x, y), floats(3, 0), floats(2))
    assert rewrite(text, "legalize{backend=iree}").count("optimization_barrier") == 1


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (jax.nn.standardize, "rsqrt"),
        (lambda x: jax.nn.softmax(x, 0), "exponential"),
        (lambda x: lax.top_k(jax.nn.relu(x @ x + 1), 2), "maximum"),
        (lambda x: x / abs(x).max(), "divide"),
    ],
)
def test_an_everyday_function_needs_no_guard_for_large_numbers_or_zeros(function, op):
    text = lowered(function, floats(4, 4))
    forms = "exponential.far,rsqrt.far,maximum.signed_zero,reduce.signed_zero"
    assert f"stablehlo.{op}" in (legal := rewrite(text, "legalize{backend=litert}"))
    assert legal == rewrite(text, f"legalize{{backend=litert allow={forms}}}")


def test_numbers_that_are_known_to_be_near_get_no_guard():
    text = rewrite(lowered(lambda x: lax.logistic(jnp.sin(jnp.tanh(x))), floats(3)), "legalize{backend=litert}")
    assert text.count("stablehlo.") == 3
