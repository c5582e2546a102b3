"""Real `export_and_import` output, from the Torch dialect to results that match eager PyTorch."""

import re

import numpy as np
import pytest
from torch_support import assert_close, exported, lowered, to_numpy, to_torch

from shlo_passes import rewrite
from support import interpret, op_names, run_on_xla

pytestmark = pytest.mark.slow

X = np.arange(-11, 13, dtype=np.float32).reshape(2, 4, 3)
INDEX = np.array([-1, 1])
MASK = np.array([[True, False, True, True], [False, False, True, False]])


def check(statement, output_type, dynamic=False):
    """Lowers a statement that changes `y`, a copy of X, compares it with PyTorch, and gives the StableHLO."""
    import torch

    scope = {"torch": torch, "F": torch.nn.functional}
    exec(f"def program(x, i, mask):\n y = x.clone(); {statement}; return y", scope)
    inputs = to_torch([X, INDEX, MASK])
    dims = [[0, 1, 2], [0], [0, 1]] if dynamic else None
    text = lowered(exported(scope["program"], *inputs, output_type=output_type, dynamic_dims=dims))
    assert_close(interpret(text, X, INDEX, MASK)[0], to_numpy(scope["program"](*inputs)))
    assert "f64" not in text
    assert dynamic or not re.search(r"\?|dynamic_(iota|reshape|broadcast)", text)
    return text


@pytest.mark.parametrize("output_type", ["raw", "torch"])
@pytest.mark.parametrize(
    "statement",
    [
        "y[i, :, i] = x[:, :, 0]",
        "y[:, 1::2, i] += 1",
        "y[1, i] = x[0, :2]",
        "y[mask] = x[0, 0]",
        "y[mask] = x[1]",
        "y[mask[:, 0], i[:1]] = 9.0",
        "y[y < 0] *= -2",
        "y[:, mask[0]] += x[0, 0]",
        "y = y[0, :3].clone().fill_diagonal_(5)",
        "y[mask] = (2 * x)[mask] % 5",
        "y.diagonal(1, 1, 2).copy_(x[:, 0, :2])",
        "y = y[:, :0].sum(1)[0, :2] + i.clamp(min=0.5) + i.byte().abs()",
        "y = y.abs().byte(); y[i] = 200",
        "y = F.layer_norm(y, (3,)) + y.std(1, keepdim=True)",
        "y = torch.roll(y, 1, 1) * (torch.arange(3) * 0.25 + i[0] // 2)",
    ],
)
def test_static_programs(statement, output_type):
    check(statement, output_type)


@pytest.mark.parametrize("output_type", ["raw", "torch"])
@pytest.mark.parametrize(
    "statement",
    [
        "y[:, 1:, i] = 2.0",
        "y[mask] = 0.5",
        "y = torch.arange(6.0)[: y.shape[1] // 5].sum() + y",
        "y = y.tril() % y.shape[1] + mask.cumsum(1)[..., None]",
    ],
)
def test_dynamic_programs(statement, output_type):
    assert "?" in check(statement, output_type, dynamic=True)


@pytest.mark.parametrize("output_type", ["raw", "torch"])
def test_a_cache_write_is_one_window_for_each_position(output_type):
    text = check("y[:, i] = x[:, :2]", output_type)
    assert "update_window_dims = [0, 2], inserted_window_dims = [1]" in text
    assert "stablehlo.iota" not in text


def test_sizes_that_follow_from_other_sizes_can_be_verified():
    import torch

    def program(x):
        return torch.arange(x.shape[0], x.shape[0] + x.shape[1])[1 : x.shape[1]] % x.shape[0]

    text = rewrite(exported(program, torch.ones(3, 5), dynamic_dims=[[0, 1]]), "torch-to-stablehlo", verify=True)
    assert interpret(text, np.ones((4, 6)))[0].tolist() == [1, 2, 3, 0, 1]


def test_the_softmax_of_a_scalar_ends():
    check("y = y.sum().softmax(0)", "raw")


def test_an_expanded_index_moves_whole_rows():
    text = check("y[0] = y[0].scatter_reduce(0, i.abs()[:, None].expand(2, 3), x[1, :2], 'mean')", "raw")
    assert "update_window_dims = [1], inserted_window_dims = [0]" in text


def test_a_variance_that_the_program_keeps_in_f64_stays_there():
    import torch

    x = np.array([1, 1 + 2**-23, 1 + 2**-22, 1], np.float32)
    [result] = interpret(lowered(exported(lambda x: x.double().var(), to_torch(x))), x)
    assert result == pytest.approx(torch.var(to_torch(x).double()).item(), rel=1e-9, abs=0)


def test_out_of_range_writes_are_dropped_and_reads_are_clamped():
    x, index = np.array([1, 2, 3], np.float32), np.array([0, 1])
    text = lowered(exported(lambda x, i: (x.index_put((i,), x[:2] * 10), x[i]), *to_torch([x, index])))
    for run in (interpret, run_on_xla):
        written, read = run(text, x, np.array([3, -4]))
        assert (written.tolist(), read.tolist()) == ([1, 2, 3], [3, 1])


def test_a_masked_read_that_is_seen_keeps_its_dynamic_size():
    text = rewrite(exported(lambda x, mask: x[mask], *to_torch([X, MASK])), "torch-to-stablehlo")
    assert "stablehlo.real_dynamic_slice" in op_names(text)
    assert "-> tensor<?x3xf32>" in text.splitlines()[1]


def test_a_complex_number_is_written():
    def program(z, i):
        z = z.clone()
        z[i] = 1 + 2j
        return z

    z = np.zeros(3, np.complex64)
    assert interpret(lowered(exported(program, *to_torch([z, INDEX]))), z, INDEX)[0].tolist() == [0, 1 + 2j, 1 + 2j]


def test_the_loops_and_branches_of_the_torch_dialect():
    import torch
    from torch._higher_order_ops import while_loop

    def halved(x):
        return while_loop(lambda n, y: y.abs().max() > 1, lambda n, y: (n + 1, y / 2), (torch.tensor(0), x))

    steps, result = interpret(lowered(exported(halved, to_torch(X))), X)
    assert (steps, result.tolist()) == (4, (X / 16).tolist())
    vector = "!torch.vtensor<[2],f32>"
    text = lowered(f"""func.func @main(%x: {vector}, %flag: !torch.vtensor<[],i1>) -> {vector} {{
      %condition = torch.aten.Bool.Tensor %flag : !torch.vtensor<[],i1> -> !torch.bool
      %y = torch.prim.If %condition -> ({vector}) {{
        %negated = torch.aten.neg %x : {vector} -> {vector}
        torch.prim.If.yield %negated : {vector}
      }} else {{
        torch.prim.If.yield %x : {vector}
      }}
      return %y : {vector} }}""")
    assert [interpret(text, [1, 2], flag)[0].tolist() for flag in (True, False)] == [[-1, -2], [1, 2]]
