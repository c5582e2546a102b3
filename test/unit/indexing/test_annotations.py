"""Bounds and shardings survive the rewrites."""

import re

import numpy as np
import pytest
from unit.indexing.cases import NO_BIT_OPS
from unit.indexing.test_budgets import lookup

from support import assert_same_bits, rewritten, run_on_xla, tool

ROWS = """scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
  scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
OPS = {
    "remainder": "stablehlo.remainder %u, %u2 : $U",
    "gather": """"stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<
      offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>} : ($X, $I) -> $R""",
    "scatter": f""""stablehlo.scatter"(%x, %i, %u) ({{ ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %sum = stablehlo.add %old, %new : tensor<f32>  stablehlo.return %sum : tensor<f32> }}) {{{ROWS}}}
      : ($X, $I, $U) -> $X""",
}


def bounded(kind, dynamic):
    """An op on a table of 5 rows at most 7, and on 3 indices at most 4. The result is padded to its bound."""

    def type_(group, rest):
        most = {"table": 7, "indices": 4}[group]
        bounds = ", ".join([str(most), *"?" * rest.count("x")])
        return f"tensor<?x{rest}, #stablehlo.bounds<{bounds}>>" if group in dynamic else f"tensor<{most}x{rest}>"

    roles = {"X": ("table", "3xf32"), "I": ("indices", "i32"), "U": ("indices", "3xf32"), "R": ("indices", "2xf32")}
    lines, arguments = [], []
    for name, role in ("x", "X"), ("i", "I"), ("u", "U"), ("u2", "U"):
        group, rest = roles[role]
        static = f"tensor<{7 if group == 'table' else 4}x{rest}>"
        arguments.append(f"%{name}_: {static}" if group in dynamic else f"%{name}: {static}")
        if group in dynamic:
            signature = f"({static}, tensor<i32>) -> ${role}"
            lines.append(f"%{name} = stablehlo.set_dimension_size %{name}_, %{group}, dim = 0 : {signature}")
    role = {"remainder": "U", "gather": "R", "scatter": "X"}[kind]
    most = 7 if role == "X" else 4
    static = f"tensor<{most}x{roles[role][1]}>"
    text = f"""func.func @main({", ".join(arguments)}, %table: tensor<i32>, %indices: tensor<i32>) -> {static} {{
      {" ".join(lines)}  %r = {OPS[kind]}
      %most = stablehlo.constant dense<{most}> : tensor<i32>
      %all = stablehlo.set_dimension_size %r, %most, dim = 0 : (${role}, tensor<i32>) -> {static}
      return %all : {static} }}"""
    return re.sub(r"\$(\w)", lambda found: type_(*roles[found[1]]), text)


@pytest.mark.parametrize(
    ("kind", "passes"),
    [
        ("remainder", "decompose-fmod"),
        ("remainder", f"legalize{{illegal=remainder,{NO_BIT_OPS}}}"),
        *(("gather", f"lower-gather{{strategy={strategy}}}") for strategy in ("embedding", "onehot", "loop")),
        *(("scatter", f"lower-scatter{{strategy={strategy}}}") for strategy in ("onehot", "loop")),
        ("gather", "legalize{illegal=gather.unclamped,gather.implicit_index_vector}"),
        ("scatter", "legalize{illegal=scatter.out_of_range}"),
    ],
)
def test_xla_takes_a_bounded_op_after_its_rewrite(kind, passes):
    dynamic = ["table", "indices"]
    after, remarks = rewritten(bounded(kind, dynamic), passes)
    assert remarks and all(remark.rewritten for remark in remarks)
    assert not re.findall(r"tensor<[\dx]*\?[?\dx]*\w+>", after)
    rows, x, u = 5 if "table" in dynamic else 7, *np.split(np.arange(33, dtype=np.float32).reshape(11, 3), [7])
    i, expected = np.int32([6, 1, 1, 0]), x[:rows].copy()
    if kind == "scatter":
        np.add.at(expected, i[:3][i[:3] < rows], u[:3][i[:3] < rows])
    else:
        expected = x[i[:3].clip(0, rows - 1), :2] if kind == "gather" else np.fmod(u, u[::-1] / 8)[:3]
    [result] = run_on_xla(after, x, i, u, u[::-1] / 8, np.int32(rows), np.int32(3))
    assert_same_bits(result[: len(expected)], expected)


def test_a_bounded_rewrite_verifies():
    run = tool("--legalize=illegal=gather,while", "--verify", stdin=bounded("gather", ["indices"]))
    assert (run.status, "1 equal" in run.stderr) == (0, True), run.stderr


def test_a_sharding_survives_a_chain_of_rewrites():
    text = lookup(9, 4, 5).replace("{slice_sizes", '{mhlo.sharding = "{devices=[1,2]<=[2]}", slice_sizes')
    after, remarks = rewritten(text, "legalize{illegal=gather.unclamped,gather.implicit_index_vector}")
    assert len(remarks) == 2
    assert re.search(r'"stablehlo.gather".*mhlo.sharding = "{devices=\[1,2\]<=\[2\]}"', after)
