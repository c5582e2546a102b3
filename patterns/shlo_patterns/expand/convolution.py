"""`convolution` as a plainer one, or as one dot over its windows."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from shlo_patterns.core.attributes import DotDims
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import element_type, static_shape
from shlo_patterns.emit.convolutions import Convolution, Layout
from shlo_patterns.emit.layout import arrange, join, restore
from shlo_patterns.emit.windows import side_by_side, tap
from shlo_patterns.expand.expansion import Expansion, Recipe

_MAX_SPLIT_GROUPS = 16


def _with_explicit_padding(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    conv, x = conv.padded(b, x)
    return conv.build(b, x, kernel)


def _with_dense_windows(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    """Copies the input's windows. Zeros between the kernel's taps would turn an infinity under them into NaN."""
    conv, x = conv.padded(b, x)
    windows = list(conv.windows)
    for index, dim in enumerate(conv.input.spatial):
        if windows[index].dilation > 1:
            x, windows[index] = side_by_side(b, x, dim, windows[index])
    return replace(conv, windows=windows).build(b, x, kernel)


def _with_reversed_kernel(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    conv, kernel = conv.unreversed(kernel)
    return conv.build(b, x, kernel)


def _in_one_type(op: Operation, b: Builder, *operands: Tensor) -> list[Tensor]:
    return b.rebuild(op, [x.astype(element_type(op.result)) for x in operands], [op.result.type])


def _group_by_group(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    def group(tensor: Tensor, dim: int, index: int) -> Tensor:
        size = tensor.shape[dim] // conv.groups
        return tensor.slice(dim, index * size, (index + 1) * size)

    dim = conv.input.feature if conv.feature_groups > 1 else conv.input.batch
    single = replace(conv, feature_groups=1, batch_groups=1)
    results = [
        single.build(b, group(x, dim, index), group(kernel, conv.kernel.batch, index)) for index in range(conv.groups)
    ]
    return join(b, results, conv.output.feature)


def _plane_by_plane(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    """The first spatial dimension joins the batch, and each of its taps is a convolution of the others."""
    conv, kernel = conv.unreversed(kernel)
    depth, *windows = conv.windows
    x = x.transpose([conv.input.batch, *conv.input.spatial, conv.input.feature])
    x = b.pad(x, 0, 1, depth.low, depth.high, depth.base_dilation - 1)
    kernel = kernel.transpose([*conv.kernel.spatial, conv.kernel.feature, conv.kernel.batch])
    images, filters = Layout(0, 3, [1, 2]), Layout(3, 2, [0, 1])
    plane = replace(conv, input=images, kernel=filters, output=images, windows=windows, reversed=[False, False])
    merged = [x.shape[0] * depth.count, *x.shape[2:]]
    terms = (plane.build(b, tap(x, 1, depth, index).reshape(merged), kernel[index]) for index in range(depth.size))
    order = [conv.output.batch, *conv.output.spatial, conv.output.feature]
    return restore(functools.reduce(operator.add, terms), order, static_shape(conv.op.result))


def _as_dot(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    """Puts the taps of each window side by side as features, and multiplies each group by its part of the kernel."""
    conv, x = conv.padded(b, x)
    conv, kernel = conv.unreversed(kernel)
    shape, groups = static_shape(conv.op.result), conv.groups
    batch, features = shape[conv.output.batch], kernel.shape[conv.kernel.feature]
    spatial = [x.shape[dim] for dim in conv.input.spatial]
    x = x.transpose([conv.input.batch, *conv.input.spatial, conv.input.feature])
    if conv.feature_groups > 1:  # Groups of features become groups of the batch.
        x = x.reshape([batch * math.prod(spatial), groups, features]).transpose([1, 0, 2])
        x = x.reshape([groups * batch, *spatial, features])
    for dim, window in reversed(list(enumerate(conv.windows, 1))):
        x = join(b, [tap(x, dim, window, index) for index in range(window.size)], x.rank - 1)
    rows, depth, columns = math.prod(x.shape[:-1]) // groups, x.shape[-1], shape[conv.output.feature] // groups
    grouped = [groups] if groups > 1 else []
    kernel = arrange(kernel, [conv.kernel.batch, *conv.kernel.spatial, conv.kernel.feature], [*grouped, columns, depth])
    batching, last = range(len(grouped)), [len(grouped) + 1]
    attributes = {"dot_dimension_numbers": b.attribute(str(DotDims(batching, batching, last, last)))}
    if "precision_config" in conv.op.attributes:
        attributes["precision_config"] = conv.op.attributes["precision_config"]
    operands, dtype = [x.reshape([*grouped, rows, depth]), kernel], element_type(conv.op.result)
    product = b.op("dot_general", operands, [*grouped, rows, columns], dtype, **attributes)
    product = product.transpose([1, 0, 2]) if grouped else product
    return restore(product, [conv.output.batch, *conv.output.spatial, conv.output.feature], shape)


class _Step(NamedTuple):
    name: str
    forms: set[str]
    """The forms that this step removes."""
    applies: Callable[[Convolution], bool]
    build: Callable[..., Tensor]


_STEPS = (
    _Step(
        "a convolution for each plane of the kernel",
        {"volumetric"},
        lambda conv: len(conv.windows) == 3 and conv.batch_groups == 1,
        _plane_by_plane,
    ),
    _Step(
        "a pad and a convolution",
        {"transposed", "negative_padding"},
        lambda conv: any(window.is_padded for window in conv.windows),
        _with_explicit_padding,
    ),
    _Step(
        "a convolution of dense windows",
        {"dilated"},
        lambda conv: any(window.dilation > 1 for window in conv.windows),
        _with_dense_windows,
    ),
    _Step("a convolution with a reversed kernel", {"reversed"}, lambda conv: any(conv.reversed), _with_reversed_kernel),
    _Step(
        "a convolution for each group",
        {"grouped", "batch_grouped"},
        lambda conv: 1 < conv.groups <= _MAX_SPLIT_GROUPS,
        _group_by_group,
    ),
)


class ExpandConvolution(Expansion):
    root = "stablehlo.convolution"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        conv, forms, dtype = Convolution.from_op(op), self.illegal_forms(op), element_type(op.result)
        shape = static_shape(op.result)
        if 0 in shape or 0 in static_shape(op.operands[1]):
            yield Recipe("zeros", lambda b, *_: b.full(shape, 0, dtype))
            return
        # The products are the same, but a back end may add them in another order.
        contract = Contract(reorders_floats=dtype.real.is_float)
        ops = sum(window.size for window in conv.windows)
        if "mixed_groups" in forms:
            yield Recipe("a convolution in the type of its result", partial(_in_one_type, op), contract)
        # A form that no step names may still go with one of them, as the legalizer will find.
        unnamed = forms.difference(*(step.forms for step in _STEPS))
        for step in _STEPS:
            if (forms & step.forms or (unnamed and "volumetric" not in step.forms)) and step.applies(conv):
                yield Recipe(step.name, partial(step.build, conv), contract)
        yield Recipe("a dot over its windows", partial(_as_dot, conv), contract, ops)
