"""Each form of an indexing op is removed alone, by a rewrite that keeps the op, and in any combination."""

import dataclasses
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from unit.indexing.cases import check, draw_gather, draw_scatter

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_patterns.core.walking import walk
from shlo_patterns.indexing.scatter.patterns import LowerScatter
from shlo_patterns.target.indexing_forms import INDEXING_FORMS
from support import assert_same_bits, interpret, op_names, rewritten

DRAW = {"gather": draw_gather, "scatter": draw_scatter}
randoms = st.randoms(use_true_random=True)


def module(function, *shapes):
    """Shapes that start with "i" hold indices."""
    specs = [jax.ShapeDtypeStruct(s[1:], "int32") if s[:1] == ("i",) else jax.ShapeDtypeStruct(s, "f4") for s in shapes]
    return jax.jit(function).lower(*specs).as_text()


def added_ops(text, illegal):
    before, after = op_names(text), op_names(rewritten(text, f"legalize{{illegal={illegal}}}")[0])
    added = {name for name in after if after.count(name) > before.count(name)}
    return {name.removeprefix("stablehlo.") for name in added} - {"constant", "broadcast_in_dim"}


@pytest.mark.parametrize("kind", DRAW)
@settings(max_examples=70)
@given(rng=randoms)
def test_any_forms_are_removed(kind, rng):
    forms = [form for form in INDEXING_FORMS if form.startswith(f"{kind}.") and "non_" not in form]
    case = DRAW[kind](rng)
    parsed = read_module(source_from(case.text()))
    op = next(op for op in walk(parsed.operation) if kind in op.name)
    present = [form for form in forms if INDEXING_FORMS[form][1](op)]
    assume(present)
    illegal = [rng.choice(present), *rng.sample([*forms, f"{kind}.non_leading"], rng.choice([0, 0, 2, 5]))]
    drop = " partial-windows=drop" * (kind == "scatter" and rng.random() < 0.3)
    passes = f"legalize{{illegal={','.join(illegal)}{drop}}}"
    remarks = rewritten(case.text(), passes)[1]
    assume(not drop or "spare rows" in remarks[0].message)
    # The interpreter misreads unsigned and huge indices, which most of these rewrites pass on as they are.
    if not remarks[0].message.startswith(("clamped", "sent", "made")):
        small = np.clip(case.indices.astype(object), -99, 99)
        case = dataclasses.replace(case, indices=np.array(small, case.indices.dtype))
    after = check(case, passes, rng, gone=[])
    assert rewritten(after, passes) == (after, [])


@pytest.mark.parametrize(("kind", "form"), [("gather", "unclamped"), ("scatter", "out_of_range")])
@settings(max_examples=25)
@given(rng=randoms)
def test_indices_are_brought_into_a_dynamic_range(kind, form, rng):
    case = dataclasses.replace(DRAW[kind](rng, constant=False), dynamic=frozenset(["operand"]))
    assume(0 not in case.operand + case.data and case.index_map)
    assert f"stablehlo.{kind}" in check(case, f"legalize{{illegal={kind}.{form}}}", rng, gone=["while"])


@settings(max_examples=50)
@given(rng=randoms)
def test_a_few_updates_out_of_range_need_no_copy_of_the_operand(rng):
    passes, bodies = "legalize{illegal=scatter.out_of_range}", ["stablehlo.return %new0 : $"]
    for _ in range(200):
        case = draw_scatter(rng, largest=6, constant=False)
        is_plain = case.operand_count == 1 and (case.computation in bodies or "%v = stablehlo.m" in case.computation)
        is_single = case.index_map and all(case.window[dim] == 1 for dim in case.index_map)
        if is_plain and is_single and 0 < np.prod(case.data) < np.prod(case.operand):
            break
    assume("harmless" in str(rewritten(case.text(), passes)[1]))
    check(case, passes, rng, gone=["pad"])


def lookup(x, i):
    return x.at[i].get(mode="promise_in_bounds", wrap_negative_indices=False)


def test_a_lookup_gets_only_a_clamp():
    assert added_ops(module(lookup, (9, 4), ("i", 5)), "gather.unclamped") == {"clamp"}


def test_a_dynamic_slice_gets_only_clamps():
    text = module(lambda x, i: jax.lax.dynamic_slice(x, (i, 1), (2, 3)), (9, 4), ("i",))
    assert added_ops(text, "dynamic_slice.unclamped") == {"clamp"}
    after, _ = rewritten(text, "legalize{illegal=dynamic_slice.unclamped}")
    table = np.arange(36, dtype=np.float32).reshape(9, 4)
    assert_same_bits(interpret(after, table, 50)[0], table[7:, 1:])


def test_a_rule_with_a_type_spares_the_other_types():
    assert added_ops(module(lookup, (9, 4), ("i", 5)), "gather.unclamped:ui8") == set()
    narrow = module(lookup, (9, 4), ("i", 5)).replace("xi32>", "xui8>")
    assert added_ops(narrow, "gather.unclamped:ui8") == {"convert", "clamp"}


@pytest.mark.parametrize(
    "indices",
    [
        lambda i: jnp.clip(i, 0, 8),
        lambda i: jnp.clip(i, -9, 8),
        lambda i: i % 9,
        lambda i: i & 7,
        lambda i: jnp.clip(i, 0, 2) * 2 + jnp.arange(5),
        lambda i: jnp.where(i > 0, 3, 8),
        lambda i: jnp.where(i < 9, jnp.maximum(i, 0), 0),
        lambda i: jax.lax.top_k(i, 2)[1],
        lambda i: jnp.argmax(i),
        lambda i: jnp.argsort(i),
        lambda i: jnp.array([8, 0, 3]),
    ],
)
def test_what_is_provably_in_range_is_left_alone(indices):
    text = module(lambda x, i: x.at[indices(i)].add(x[indices(i)]), (9, 4), ("i", 5))
    assert rewritten(text, "legalize{illegal=gather.unclamped,scatter.out_of_range}")[1] == []


def test_each_component_has_a_range_of_its_own():
    def read(limits):
        return module(lambda x, i: x[jnp.clip(i, 0, limits[0]), jnp.clip(i, 0, limits[1])], (9, 4), ("i", 5))

    assert added_ops(read([8, 3]), "gather.unclamped") == set()
    assert added_ops(read([3, 8]), "gather.unclamped") == {"clamp"}


def test_repeated_sums_are_merged_before_they_are_assigned():
    text = module(jax.vmap(lambda x, i, u: x.at[i].add(u)), (2, 40000, 8), ("i", 2, 600), (2, 600, 8))
    after, remarks = rewritten(text, "legalize{illegal=scatter.combining,while}")
    assert remarks[0].message.startswith("merged")
    assert "x600x40000" not in after


@settings(max_examples=25)
@given(rng=randoms)
def test_merged_updates_give_the_same_result(rng):
    case = draw_scatter(rng, largest=6, constant=False)
    while case.computation.startswith("stablehlo.return") or not 0 < 2 * np.prod(case.data) < np.prod(case.operand):
        case = draw_scatter(rng, largest=6, constant=False)
    plans, passes = LowerScatter.plans, "legalize{illegal=scatter.combining}"

    def merged_first(self, op):
        return sorted(plans(self, op), key=lambda plan: getattr(plan, "strategy", "") != "merged")

    with mock.patch.object(LowerScatter, "plans", merged_first):
        assume(rewritten(case.text(), passes)[1][0].message.startswith("merged"))
        check(case, passes, rng, gone=[])
