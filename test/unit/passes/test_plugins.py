"""A user's own pass, from a file or an entry point, is like a built-in one."""

import os
import shutil

import pytest

from support import EXAMPLES, tool_process

PLUGIN = EXAMPLES / "expand_subtract.py"
MODULE = """func.func @main(%a: tensor<3xi32>, %b: tensor<3xi32>) -> tensor<3xi32> {
  %0 = stablehlo.subtract %a, %b : tensor<3xi32>
  return %0 : tensor<3xi32>
}"""


def test_a_loaded_pass_has_help_options_remarks_and_verification():
    assert "integers=true|false (default: true)" in tool_process(f"--load={PLUGIN}", "--help").stdout
    run = tool_process("--expand-subtract", "--verify", "--load", PLUGIN, input=MODULE)
    assert (run.returncode, "stablehlo.negate" in run.stdout) == (0, True)
    run = tool_process(f"--load={PLUGIN}", "--expand-subtract=integers=false", "--remarks", input=MODULE)
    assert run.stderr == "<stdin>:2:8: remark: expand-subtract declined stablehlo.subtract: the operands are integers\n"


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("rhs + -lhs", 3, "ExpandSubtract"),
        ("lhs - rhs", 1, "pattern ExpandSubtract of expand-subtract does not converge"),
        ("lhs + missing", 1, "pattern ExpandSubtract of expand-subtract failed on stablehlo.subtract: NameError"),
        ("lhs +", 1, "faulty.py: error: cannot load it: SyntaxError"),
    ],
)
def test_a_faulty_pattern_is_named(tmp_path, fault, status, message):
    plugin = tmp_path / "faulty.py"
    plugin.write_text(PLUGIN.read_text().replace("lhs + -rhs", fault))
    run = tool_process(f"--load={plugin}", "--expand-subtract", "--verify", input=MODULE)
    assert run.returncode == status
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_entry_points_load_and_a_broken_one_only_warns(tmp_path):
    shutil.copy(PLUGIN, tmp_path / "my_passes.py")
    (metadata := tmp_path / "my_passes-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-passes\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[shlo_passes.passes]\nbroken = nowhere\nmine = my_passes\n")
    run = tool_process("--expand-subtract", input=MODULE, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert (run.returncode, "stablehlo.negate" in run.stdout) == (0, True)
    assert "warning: cannot load the passes of nowhere" in run.stderr
