"""The package as a library."""

import subprocess
import sys

import numpy as np
import pytest

import shlo_passes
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
