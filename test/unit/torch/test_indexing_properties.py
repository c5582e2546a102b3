"""Drawn index expressions and element types, against eager PyTorch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_support import FLOATS, INTEGERS, assert_close, assert_matches_eager, eager, few_examples, rngs, values

pytestmark = pytest.mark.slow

dtypes = st.sampled_from([*FLOATS, *INTEGERS, np.bool_, np.complex64])
numbers = st.sampled_from([*FLOATS, *INTEGERS])
shapes = st.lists(st.integers(1, 4), min_size=1, max_size=4)


def some_ones(rng, shape):
    """A shape that broadcasts to `shape`."""
    return [size if rng.random() < 0.7 else 1 for size in shape][rng.integers(len(shape) + 1) * (rng.random() < 0.4) :]


def draw_subscript(rng, shape, masks):
    """An index list with gaps, negative and repeated indices, and up to `masks` masks; and the selection's shape."""
    batch = list(rng.integers(0 if rng.random() < 0.1 else 1, 4, rng.integers(1 if masks else 0, 3)))
    indices, dim, last = [], 0, rng.integers(len(shape))
    while dim <= last:
        span = 1
        if dim < last and rng.random() < 0.4:
            indices.append(None)
        elif masks and rng.random() < 0.7:
            span, masks = rng.integers(1, len(shape) - dim + 1), masks - 1
            size = np.prod(shape[dim : dim + span])
            count = batch[-1] if batch[-1] <= size and rng.random() < 0.8 else 1
            mask = (rng.permutation(size) < count).reshape(shape[dim : dim + span])
            indices.append(mask)
        else:
            index = rng.integers(-shape[dim], shape[dim], some_ones(rng, batch))
            indices.append(np.asarray(index, rng.choice([np.int32, np.int64])))
        dim += span
    key = tuple(slice(None) if i is None else i for i in indices)
    return indices, np.empty(shape)[key].shape


@given(rngs(), shapes, dtypes, st.integers(0, 2), st.booleans(), st.booleans())
def test_index_put(rng, shape, dtype, masks, accumulate, dynamic):
    indices, selection = draw_subscript(rng, shape, masks)
    x, updates = values(rng, shape, dtype), values(rng, some_ones(rng, selection), dtype)
    op = rng.choice(["index_put", "_index_put_impl"])
    assert_matches_eager(str(op), x, indices, updates, accumulate, dynamic=dynamic)


def test_a_byte_index_is_a_mask():
    x, mask = np.zeros(3, np.float32), np.array([2, 0, 1], np.uint8)
    assert_matches_eager("index_put", x, [mask], np.array([5, 7], np.float32), True)


@few_examples
@given(rngs(), shapes, dtypes, st.integers(0, 1), st.booleans())
def test_index(rng, shape, dtype, masks, dynamic):
    indices, _ = draw_subscript(rng, shape, masks)
    assert_matches_eager("index.Tensor", values(rng, shape, dtype), indices, dynamic=dynamic and not masks)


@few_examples
@given(rngs(), shapes, numbers, st.booleans())
def test_writes_of_whole_slices(rng, shape, dtype, dynamic):
    dim, count = int(rng.integers(-len(shape), len(shape))), rng.integers(5)
    x, index = values(rng, shape, dtype), rng.integers(shape[dim], size=count)
    source = values(rng, x.take(index, dim).shape, dtype)
    reduce = str(rng.choice(["prod", "mean", "amax", "amin"]))
    op, *arguments = [
        ("index_add", index.astype(np.int32), source, 2),
        ("index_copy", index, source),
        ("index_fill.int_Scalar", index - shape[dim], 3),
        ("index_fill.int_Tensor", index, values(rng, (), dtype)),
        ("index_reduce", index, source, reduce, True),
        ("index_reduce", index, source, reduce, False),
        ("index_select", index),
    ][rng.integers(7)]
    assert_matches_eager(op, x, dim, *arguments, dynamic=dynamic, compare=assert_close)


@few_examples
@given(rngs(), shapes, numbers, st.booleans())
def test_writes_of_single_elements(rng, shape, dtype, dynamic):
    dim = int(rng.integers(-len(shape), len(shape)))
    sizes = [size if rng.random() < 0.6 else rng.integers(1, size + 1) for size in shape]
    sizes[dim] = rng.integers(6)
    x, index = values(rng, shape, dtype), rng.integers(shape[dim], size=sizes)
    source = values(rng, [size + rng.integers(2) for size in sizes], dtype)
    reduce = str(rng.choice(["sum", "prod", "mean", "amax", "amin"]))
    op, *arguments = [
        ("scatter.src", source),
        ("scatter.value", 3),
        ("scatter.reduce", source, "multiply"),
        ("scatter.value_reduce", 2, "add"),
        ("scatter_add", source),
        ("scatter_reduce.two", source, reduce, True),
        ("scatter_reduce.two", source, reduce, False),
        ("gather", False),
    ][rng.integers(8)]
    assert_matches_eager(op, x, dim, index, *arguments, dynamic=dynamic, compare=assert_close)


@pytest.mark.parametrize("reduce", ["sum", "prod", "amax", "amin"])
@pytest.mark.parametrize("include_self", [True, False])
def test_reductions_of_bools_and_of_what_is_not_finite(reduce, include_self):
    index = np.array([0, 0, 1, 2, 2])
    bools = np.array([True, False, True, False]), np.array([False, False, True, True, False])
    floats = np.array([np.nan, 1, np.inf, -0.0], np.float32), np.array([1, 2, np.nan, -np.inf, 3], np.float32)
    for x, source in (bools, floats):
        assert_matches_eager("scatter_reduce.two", x, 0, index, source, reduce, include_self)


@few_examples
@given(rngs(), st.sampled_from(FLOATS), st.sampled_from([-1, 0, 2]), st.booleans(), st.booleans())
def test_embedding_and_its_gradient(rng, dtype, padding, by_frequency, dynamic):
    indices = rng.integers(4, size=rng.integers(1, 4, rng.integers(1, 3)))
    assert_matches_eager("embedding", values(rng, (4, 3), dtype), indices, padding, False, False, dynamic=dynamic)
    arguments = values(rng, (*indices.shape, 3), dtype), indices, 4, padding, by_frequency
    assert_matches_eager("embedding_dense_backward", *arguments, dynamic=dynamic, compare=assert_close)


@few_examples
@given(rngs(), st.integers(0, 2), st.sampled_from([-1, 1]), st.booleans(), st.booleans(), st.booleans())
def test_embedding_bag_and_its_gradient(rng, mode, padding, weighted, by_frequency, dynamic):
    weight, indices = values(rng, (5, 3), np.float64), rng.integers(5, size=7)
    offsets = np.sort([0, *rng.integers(8, size=3)])
    weights = values(rng, 7, np.float64) if weighted and mode == 0 else None
    forward = weight, indices, offsets, False, mode, False, weights, False, padding
    # A sum leaves its other results unset, so those are a mean's.
    _, bags, sizes, max_indices = eager("_embedding_bag", *forward[:4], mode or 1, False, None, False, padding)
    results = [output := eager("_embedding_bag", *forward)[0], bags, sizes, max_indices]
    assert_matches_eager("_embedding_bag", *forward, dynamic=dynamic, compare=assert_close, expected=results)
    grad, options = values(rng, output.shape, np.float64), (5, by_frequency and mode != 2, mode)
    dense = grad, indices, bags, sizes, max_indices, *options, weights, padding
    assert_matches_eager("_embedding_bag_dense_backward", *dense, dynamic=dynamic, compare=assert_close)
    from_offsets = grad, indices, offsets, bags[:0], sizes, max_indices, *options, False, weights, padding
    assert_matches_eager("_embedding_bag_backward", *from_offsets, dynamic=dynamic, compare=assert_close)


@few_examples
@given(rngs(), shapes, numbers, st.booleans())
def test_ops_around_the_writes(rng, shape, dtype, dynamic):
    x, dim = values(rng, shape, dtype), int(rng.integers(-len(shape), len(shape)))
    start, end, step = (int(rng.integers(*bounds)) for bounds in ((-5, 5), (-5, 6), (1, 3)))
    sliced, place = x.take(np.arange(shape[dim])[start:end:step], dim), int(rng.integers(-shape[dim], shape[dim]))
    flat, mask = rng.integers(-x.size, x.size, (2, 2)), values(rng, some_ones(rng, shape), np.bool_)
    calls = [
        ("slice_scatter", values(rng, sliced.shape, dtype), dim, start, end, step),
        ("select_scatter", values(rng, np.shape(x.take(place, dim)), dtype), dim, place),
        ("select.int", dim, place),
        ("masked_scatter", mask, values(rng, x.size + 1, dtype)),
        ("put", flat, values(rng, 4, dtype), True),
        ("take", flat),
        ("sort", dim, bool(rng.integers(2))),
        ("argmax", None, bool(rng.integers(2))),
        ("argmin", dim, bool(rng.integers(2))),
        ("max.dim", dim, bool(rng.integers(2))),
        ("cumprod", dim, None),
    ]
    if len(shape) > 1:
        diagonal = values(rng, x.diagonal(start // 2, -1, 0).shape, dtype)
        calls += [("diagonal", start // 2, -1, 0), ("diagonal_scatter", diagonal, start // 2, -1, 0)]
    op, *arguments = calls[rng.integers(len(calls))]
    assert_matches_eager(op, x, *arguments, dynamic=dynamic, compare=assert_close)


@pytest.mark.parametrize("call", [("sort", 0, False), ("sort", 0, True), ("argmax", 0, False), ("min.dim", 0, True)])
def test_nan_is_the_greatest_and_the_first_of_equals_wins(call):
    x = np.array([[1, 2], [np.nan, 2], [-np.inf, -1], [np.nan, -1]], np.float32)
    assert_matches_eager(call[0], x, *call[1:])


def test_topk():
    for largest in (True, False):
        assert_matches_eager("topk", np.array([[3, 1, 4, 2], [0, 9, -1, 5]], np.float32), 2, -1, largest, True)
