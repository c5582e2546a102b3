"""`from_torch`, and the example that uses it."""

import runpy

import numpy as np
import pytest

from shlo_passes import InputError, PassError, UsageError, VerificationError, from_torch
from support import EXAMPLES, interpret, op_names

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    import torch

    return torch


def model_of(torch, forward, **buffers):
    model = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, tensor in buffers.items():
        model.register_buffer(name, tensor, persistent=False)
    return model


def test_the_example_verifies_two_models_without_gathers(capsys):
    runpy.run_path(str(EXAMPLES / "pytorch_models.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches eager PyTorch, with 0 gathers and 0 scatters") == 2


def test_verify_catches_a_pass_that_changes_results(torch):
    model, inputs = model_of(torch, lambda _, x, y: torch.fmod(x, y)), (torch.tensor([5.0, 1e10]), torch.tensor([3.0]))
    assert "stablehlo.remainder" not in op_names(from_torch(model, *inputs, pipeline="decompose-fmod", verify=True))
    with pytest.raises(VerificationError, match=r"result 0 at \[1\]: eager PyTorch gives 1.0, got 0.0") as raised:
        from_torch(model, *inputs, pipeline="decompose-fmod{mode=fast}", verify=True)
    assert raised.value.verdict.outcome == "differs"


def test_changed_state_is_returned_first_and_the_originals_are_kept(torch):
    def forward(self, position, value):
        self.cache[position] = value
        return self.cache.sum() + value.mul_(2)

    model, value = model_of(torch, forward, cache=torch.ones(3)), torch.tensor([5.0])
    text = from_torch(model, torch.tensor([-1]), value, verify=True)
    assert [x.tolist() for x in interpret(text, [0], [3.0])] == [[3, 1, 1], [6], [11]]
    assert (model.cache.tolist(), value.tolist()) == ([1, 1, 1], [5])


def test_an_exported_program_with_dynamic_shapes_can_be_used_twice(torch):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 2), torch.nn.Linear(2, 2)).bfloat16()
    program = torch.export.export(model, (torch.tensor([1, 4]),), dynamic_shapes=({0: torch.export.Dim("n")},))
    text = from_torch(program, verify=True)
    assert text == from_torch(program, torch.tensor([0, 1, 2]), pipeline="torch-to-stablehlo", verify=True)
    assert interpret(text, np.arange(4))[0].shape == (4, 2)


def test_mistakes_get_our_errors(torch):
    with pytest.raises(UsageError, match=r"nn\.Module or an ExportedProgram, not a function"):
        from_torch(lambda x: x, torch.ones(2))
    with pytest.raises(InputError, match="cannot export"):
        from_torch(torch.nn.Linear(3, 3), torch.ones(2))
    with pytest.raises(InputError, match="fails on the example inputs"):
        from_torch(torch.nn.Embedding(3, 3), torch.tensor([7]), verify=True)

    def forward(_, x):
        return torch.linalg.cholesky_ex(x.diag())[0]

    with pytest.raises(
        PassError, match=r"test_from_torch\.py:\d+:\d+: error: cannot lower torch\.aten\.linalg_cholesky_ex"
    ):
        from_torch(model_of(torch, forward), torch.ones(3))
