"""Runs Core ML's converter, LiteRT and IREE: each rule of a profile is needed, and programs pass after legalizing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from shlo_passes import rewrite
from shlo_passes.backends.isolated import Isolated
from shlo_passes.backends.lookup import back_end_named
from shlo_passes.passes.legalize import Legalize
from shlo_passes.probing.probes import all_probes
from shlo_passes.probing.survey import fault_of, rules_broken_by
from support import tool

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
each_back_end = pytest.mark.parametrize("name", ["coreml", "iree", "litert"])
random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def training_step(image, kernel):
    features = lax.conv_general_dilated(image, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    with_ties = jnp.maximum(features, 0.5)
    return (lax.reduce_window(with_ties, -jnp.inf, lax.max, (1, 2, 2, 1), (1,) * 4, "VALID") ** 2).sum()


def indexing(table, ids, rows):
    windows = jax.vmap(lambda x, i: lax.dynamic_update_slice(x, -x[:2], [i]))(rows, ids)
    return table.at[ids].get(mode="clip"), table.at[ids].add(rows), table.at[:3, ids % 4].set(1.0), windows


def folds(x, y):
    spread = lax.broadcast_in_dim(x, (4, 3, 4), (0, 2))
    crossed = lax.dot_general(spread * 2, y, (((2, 0), (0, 1)), ((), ())))
    return spread.T, jax.jit(jnp.transpose)(spread), crossed, lax.clamp(x, -x, x.T), jnp.flip(y, (0, 2))


def control(x, n):
    averages = lax.scan(lambda h, term: (0.5 * h + term,) * 2, 0.0, x)[1]
    branch = lax.switch(n, [lambda v: v * v, jnp.sin], x)
    return (
        jax.nn.softmax(averages),
        branch,
        jnp.diag(x[:, None] + x),
        jnp.argsort(x),
        jnp.searchsorted(jnp.arange(3.0), x),
        (n - 9) % 4,
        (n >> 1) & 3,
    )


PROGRAMS = {
    "gradients": (jax.grad(training_step, (0, 1)), floats(1, 6, 6, 2), floats(3, 3, 2, 2)),
    "indexing": (indexing, floats(5, 4), np.array([7, 1, 1], np.int32), floats(3, 4)),
    "folds": (folds, floats(4, 4), floats(4, 4, 2)),
    "control": (control, floats(4), np.int32(6)),
}


@each_back_end
def test_programs_give_their_results_from_a_file_after_legalizing(name, tmp_path):
    with Isolated(back_end_named(name)) as back_end:
        for title, (function, *inputs) in PROGRAMS.items():
            text, expected = jax.jit(function).lower(*inputs).as_text(), jax.tree.leaves(jax.jit(function)(*inputs))
            path = tmp_path / f"{title}{back_end_named(name).suffix}"
            back_end.save(back_end.convert(rewrite(text, f"legalize{{backend={name}}}")), path)
            results = back_end.run(back_end.load(path), [*map(np.asarray, inputs)])
            for result, wanted in zip(results, expected, strict=True):
                assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
                np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, err_msg=title)


def pooled_and_scanned(x):
    pooled = lax.reduce_window(x, -jnp.inf, lax.max, (3, 3), (2, 2), [(1, 1), (1, 1)])
    return pooled, jnp.cumsum(x, 0), lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, jnp.zeros(6), x)[1]


def short_integers(x):
    return x.T, x.astype(np.int32) + 1


@pytest.mark.parametrize(
    ("name", "function", "dtype"), [("iree", pooled_and_scanned, np.float32), ("coreml", short_integers, np.int16)]
)
def test_one_model_runs_at_every_length(name, function, dtype):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 6"), dtype)
    text = jax.export.export(jax.jit(function))(rows).mlir_module()
    with Isolated(back_end_named(name)) as back_end:
        model = back_end.convert(rewrite(text, f"legalize{{backend={name}}}"))
        for length in 2, 7:
            x = (3 * floats(length, 6)).astype(dtype)
            for result, wanted in zip(back_end.run(model, [x]), function(x), strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)


@each_back_end
def test_the_back_end_fails_without_each_rule(name):
    target = Legalize(backend=name)._profile.target
    breaking = {probe: rules_broken_by(probe, target) for probe in all_probes()}
    with Isolated(back_end_named(name)) as back_end:
        fails = functools.cache(lambda probe: bool(fault_of(back_end, probe)))

        def is_needed(rule):
            """By a probe that breaks this rule and as few others as can be."""
            probes = [probe for probe, rules in breaking.items() if rule in rules]
            fewest = min((len(breaking[probe]) for probe in probes), default=0)
            probes.sort(key=lambda probe: not probe.name.startswith(f"{rule.form}:"))  # Its own probe is the likeliest.
            return any(fails(probe) for probe in probes if len(breaking[probe]) == fewest)

        rules = [rule for rule in target.rules if rule.form != "logistic.far"]  # Only some CPUs run the faulty kernel.
        assert [str(rule) for rule in rules if not (rule.is_unlisted or is_needed(rule))] == []


def test_the_probe_finds_where_a_profile_is_out_of_date(tmp_path):
    profile = tmp_path / "stale.toml"
    profile.write_text('version = 1\nextends = "litert"\nallow = ["remainder"]\nillegal = ["ceil:f32"]')
    only = "--probe-only=^(remainder:f32|ceil:f32|ceil:dynamic)"
    run = tool(f"--probe={profile}", only)
    assert (run.status, run.stdout.splitlines()) == (
        1,
        [
            "missing rule: remainder:f32: wrong results",
            "needless rule: ceil on f32 is illegal, but ceil:f32, ceil:dynamic passes",
        ],
    )
    assert tool("--probe=litert", only).status == 0
    assert "cannot be run here" in tool("--probe=tt").stderr
