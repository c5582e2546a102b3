"""The package as a library."""

import subprocess
import sys

import numpy as np
import pytest

import shlo_passes
from shlo_passes.pipeline import registry
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from support import EXAMPLES, tool

REMAINDER = (EXAMPLES / "remainder.mlir").read_text()


def test_importing_every_public_name_loads_neither_jax_nor_torch():
    program = "import sys; from shlo_passes import *; print(sorted({'jax', 'torch', 'torch_mlir'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(shlo_passes, "rewrites")


def test_rewrite_takes_text_or_any_bytes():
    expected = tool("--decompose-fmod", stdin=REMAINDER).stdout
    stored = [tool(f"--emit={emit}", stdin=REMAINDER).data for emit in ("mlir", "bytecode", "portable")]
    for source in [REMAINDER, "\ufeff" + REMAINDER, *stored]:
        assert shlo_passes.rewrite(source, "decompose-fmod") == expected


def test_rewrite_verifies_on_request():
    assert "stablehlo.remainder" not in shlo_passes.rewrite(REMAINDER, "decompose-fmod", verify=True)
    with pytest.raises(shlo_passes.VerificationError) as raised:
        shlo_passes.rewrite(REMAINDER, "decompose-fmod{mode=fast}", verify=True)
    assert raised.value.verdict.outcome == "differs"


class WarnOfRemainders(shlo_passes.Pattern):
    root = "stablehlo.remainder"

    def match(self, op):
        return op.operands[0]

    def rewrite(self, dividend, b):
        b.warn("this holds only for a small dividend")
        return [dividend]


def test_a_warning_reaches_every_kind_of_caller(monkeypatch):
    monkeypatch.setitem(registry._passes, "warn-of-remainders", WarnOfRemainders)  # Removed again afterwards.

    @shlo_passes.register("warn-of-remainders")
    class Warn(shlo_passes.Pass):
        def patterns(self):
            return [WarnOfRemainders()]

    line = "<stdin>:3:16: warning: this holds only for a small dividend"
    assert shlo_passes.apply(read_module(source_from(REMAINDER)), "warn-of-remainders").warnings == [line]
    with pytest.warns(UserWarning, match=line) as issued:
        shlo_passes.rewrite(REMAINDER, "warn-of-remainders")
    assert issued[0].filename == __file__
    run = tool("--warn-of-remainders", stdin=REMAINDER)
    assert (run.status, run.stderr) == (0, f"{line}\n")
    for text, status in [("small dividend", 0), ("large dividend", 1)]:
        expecting = REMAINDER.replace("  return", f"  // expected-warning @above {{{{{text}}}}}\n  return")
        assert tool("--warn-of-remainders", "--verify-diagnostics", stdin=expecting).status == status


def test_verify_takes_inputs_and_tolerances():
    fast = shlo_passes.rewrite(REMAINDER, "decompose-fmod{mode=fast}")

    inputs = [np.float32([7, 8, 9, 1]), np.float32([2, 3, 5, 0.1])]
    assert shlo_passes.verify(REMAINDER, fast, inputs=inputs).outcome == "differs"
    assert shlo_passes.verify(REMAINDER, fast, inputs=inputs, atol=0.2).outcome == "agrees"


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: shlo_passes.rewrite("func.func @f(", "cse"), shlo_passes.InputError),
        (lambda: shlo_passes.rewrite(REMAINDER, "no-such-pass"), shlo_passes.UsageError),
        (lambda: shlo_passes.rewrite(EXAMPLES / "remainder.mlir", "cse"), shlo_passes.UsageError),
        (lambda: shlo_passes.apply(REMAINDER, "cse"), shlo_passes.UsageError),
        (lambda: shlo_passes.add_to(None, "cse"), shlo_passes.UsageError),
        (
            lambda: shlo_passes.rewrite(REMAINDER.replace("f32", "complex<f32>"), "legalize{illegal=remainder}"),
            shlo_passes.PassError,
        ),
    ],
)
def test_errors_are_one_family(call, error):
    with pytest.raises(error) as raised:
        call()
    assert isinstance(raised.value, shlo_passes.Error)
