"""The search by random programs: what it draws, that it finds and shrinks faults, and that rounding is none."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from shlo_passes.backends.xla import Xla
from shlo_passes.probing.cases import Case
from shlo_passes.probing.programs.drawing import draw_program
from shlo_passes.probing.reference import Reference
from shlo_passes.probing.trials import Trial, Trials
from support import op_names, run_on_xla, tool

FAULTY_BACK_ENDS = '''
import os, re
from shlo_passes.backends.xla import Xla

class Swapping(Xla):
    """Swaps the operands of a subtraction from a transposed value."""
    name = "swapping"
    def convert(self, module):
        for value in re.findall(r"(%\\w+) = stablehlo.transpose", module):
            module = re.sub(rf"subtract ({value}), (%\\w+)", r"subtract \\2, \\1", module)
        return super().convert(module)

class Aborting(Xla):
    name = "aborting"
    def convert(self, module):
        return os.abort() if "stablehlo.reverse" in module else super().convert(module)
'''


def case_of(function, *inputs):
    return Case(jax.jit(function).lower(*inputs).as_text(), inputs)


def saved(case, folder):
    (folder / "case.mlir").write_text(case.text)
    np.savez(folder / "case.npz", **{f"in{i}": x for i, x in enumerate(case.inputs)})
    return folder / "case.mlir", f"--inputs={folder / 'case.npz'}"


def flags_for(folder, runner, rules='illegal = ["popcnt"]'):
    (folder / "faulty.py").write_text(FAULTY_BACK_ENDS)
    (folder / "chip.toml").write_text(f'version = 1\nrunner = "{runner}"\n{rules}')
    return f"--load={folder / 'faulty.py'}", f"--probe={folder / 'chip.toml'}", f"--probe-failures={folder / 'out'}"


def difference(function, x, change):
    def run(text, input_sets):
        model = Xla().convert(text)
        return [Xla().run(model, inputs) for inputs in input_sets]

    reference = Reference(case_of(function, np.array(x, np.float32)), run)
    return reference.difference([np.asarray(change(reference.results[0]))])


def test_a_seed_gives_one_program_and_the_seeds_give_every_kind():
    cases = [draw_program(seed) for seed in range(100)]
    again = draw_program(7)
    assert again.text == cases[7].text
    assert [x.tobytes() for x in again.inputs] == [x.tobytes() for x in cases[7].inputs]
    text = "".join(case.text for case in cases)
    kinds = "call stablehlo.while stablehlo.case gather scatter convolution sort reduce_window xf16 xbf16 xui8 xi64"
    assert [kind for kind in kinds.split() if kind not in text] == []
    assert any(np.isnan(x.astype(float)).any() for case in cases for x in case.inputs)


@pytest.mark.parametrize(
    ("function", "x", "excused", "wrong"),
    [
        (lambda x: jnp.floor(x * 0.1), [30, 35], [2, 3], [3, 2]),
        (lambda x: (x + 1000) - x[::-1] - 1000, [1e-3, 0], [1.1e-3, -1e-3], [0.1, -1e-3]),
        (lambda x: jnp.argsort(jnp.exp(x)), [1, 1 + 1e-7, 0], [2, 1, 0], [0, 1, 2]),
        (lambda x: x.astype(jnp.int32), [np.nan, 2.5], [-7, 2], [0, 3]),
        (lambda x: jnp.log1p(x), [1e-6, np.nan], [1.00001e-6, np.nan], [9.5e-7, np.nan]),
        (lambda x: jnp.exp(x), [-100, np.nan], [4e-44, np.nan], [0, 0]),
        (lambda x: jnp.fft.fft(x).imag, [1, 2, 2], [0, 1e-7, 0], [0, 0.1, 0]),
        (lambda x: 1 / jnp.fft.rfft(x).imag, [1, 2, 0, 0], [-np.inf, -0.5, np.inf], [np.inf, 0.5, np.inf]),
        (lambda x: lax.top_k(lax.rem(x, 2.0), 1)[1], [[np.inf, 1], [1, 0.5]], [[0], [0]], [[0], [1]]),
    ],
    ids=[
        "step",
        "cancellation",
        "tie",
        "open result",
        "small result",
        "lost NaN",
        "FFT",
        "zero in a spectrum",
        "sign of NaN",
    ],
)
def test_only_the_elements_that_rounding_reaches_are_excused(function, x, excused, wrong):
    assert difference(function, x, lambda known: np.array(excused, known.dtype)) == ""
    assert difference(function, x, lambda known: np.array(wrong, known.dtype)).startswith("out0[")


@pytest.mark.parametrize(
    "function", [lambda x: jnp.linalg.solve(x.real, x.real[:, 0]), lambda x: jnp.fft.irfft(x * 0 + x[0, 0])[0]]
)
def test_a_solve_and_a_transform_may_miss_a_zero_by_a_rounding(function):
    case = case_of(function, np.complex64([[3, 1, 0], [1, 2, 1], [2, 1, 4]]))
    reference = Reference(case, lambda text, sets: [run_on_xla(text, *inputs) for inputs in sets])
    assert reference.difference([reference.results[0] + 1e-7]) == ""
    assert reference.difference([reference.results[0] + 1e-2]).startswith("out0[")


def test_the_sign_of_a_maximum_of_zeros_is_not_excused():
    assert difference(lambda x: 1 / jnp.maximum(x, 0), [-0.0], np.negative) == "out0[0] is -inf, not inf"


def test_exact_ties_are_not_excused():
    assert difference(jnp.argsort, [1, 1, 0], lambda _: np.array([2, 1, 0], np.int32)) == "out0[1] is 1, not 0"


def test_a_fault_where_two_ops_meet_is_shrunk_to_them_and_saved(tmp_path):
    def program(x, y):
        hidden = lax.cond(x[0, 0] < 9, lambda: jnp.tanh(x @ y).T - y, lambda: y)
        return jnp.sort(x), jax.nn.softmax(hidden * 2), y

    case = case_of(program, *np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32))
    flags = flags_for(tmp_path, "swapping")
    run = tool(*saved(case, tmp_path), *flags)
    assert run.status == 1
    assert run.stdout.startswith("case-shrunk: wrong: transpose, subtract: out0[0, 0] is ")
    assert run.stdout.endswith("of 1: 0 right, 0 declined, 0 refused, 1 wrong\n")
    text, arrays = (tmp_path / "out/case-shrunk.mlir").read_text(), np.load(tmp_path / "out/case-shrunk.npz")
    assert op_names(text)[2:] == ["stablehlo.transpose", "stablehlo.subtract", "func.return"]
    np.testing.assert_array_equal(run_on_xla(text, arrays["in0"], arrays["in1"])[0], arrays["out0"])


def test_a_crash_on_an_op_of_a_lowering_is_shrunk_to_that_op(tmp_path):
    case = case_of(lambda x: lax.conv_transpose(x, x, [2], "SAME", transpose_kernel=True) + 1, np.ones((2, 2, 2), "f"))
    run = tool(*saved(case, tmp_path), *flags_for(tmp_path, "aborting", 'illegal = ["convolution.transposed"]'))
    assert run.status == 1
    assert run.stdout.startswith("case-shrunk: refused: reverse: it crashes (SIGABRT")


def test_an_unsigned_result_may_come_back_signed(tmp_path):
    case = case_of(lambda x: x - 5, np.array([1, 9], np.uint32))
    run = tool(*saved(case, tmp_path), *flags_for(tmp_path, "xla", 'illegal = ["ui32", "i64"]'))
    assert run.stdout == "of 1: 1 right, 0 declined, 0 refused, 0 wrong\n"


def test_the_interpreter_settles_a_difference_from_xla():
    case = case_of(lambda x, i: lax.dynamic_update_slice(x, x[:4], [i]), np.arange(6, dtype=np.int32), np.int32(2))
    with Trials.started("legalize{illegal=popcnt}", Xla()) as trials:
        verdicts = [
            trials.is_xla_at_fault(Trial(case, "wrong", results=[np.int32(result)]))
            for result in ([0, 1, 0, 1, 2, 3], [0, 1, 0, 1, 0, 1])
        ]
    assert verdicts == [True, False]


def test_a_module_that_xla_cannot_run_is_unchecked(tmp_path):
    case = case_of(jnp.negative, np.ones(3, np.float32))
    run = tool(*saved(Case(case.text.replace("<3x", "<?x"), case.inputs), tmp_path), *flags_for(tmp_path, "xla"))
    assert (run.status, run.stdout.startswith("case-shrunk: unchecked: ")) == (4, True)


def test_reasons_for_declining_are_counted(tmp_path):
    run = tool(*flags_for(tmp_path, "xla", 'illegal = ["f32"]'), "--probe-programs=3", "--probe-seed=5")
    assert run.status == 0
    assert " declined, such as seed-" in run.stdout
    assert run.stdout.endswith(" declined, 0 refused, 0 wrong\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--probe-programs=3"], "--probe-programs needs --probe"),
        (["--probe=litert", "--probe-seed=3"], "either --probe-programs=N, or a module and its --inputs"),
        (["--probe=litert", "--probe-programs=3", "--probe-only=add"], "cannot go with"),
        (["--probe=tt", "--probe-programs=3"], "names no runner"),
    ],
)
def test_wrong_usage(flags, message):
    run = tool(*flags)
    assert (run.status, message in run.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("litert", 60), ("coreml", 15), ("iree", 8)])
def test_a_sample_is_right_on_each_back_end(name, count):
    run = tool(f"--probe={name}", f"--probe-programs={count}")
    assert run.status == 0, run.stdout
    assert int(run.stdout.splitlines()[-1].split()[2]) >= 0.8 * count
