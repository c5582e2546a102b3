"""Verification as a user of the command line meets it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from shlo_passes.verification.compare import planning
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.walking import body_of
from support import EXAMPLES, tool, tool_process

FAST = "--decompose-fmod=mode=fast"
REMAINDER = """func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %r = stablehlo.remainder %x, %y : tensor<2xf32>
  return %r : tensor<2xf32>
}"""
CUSTOM_CALL = REMAINDER.replace(
    "return %r", "%c = stablehlo.custom_call @fused(%r) : (tensor<2xf32>) -> tensor<2xf32>  return %c"
)
HUGE = """func.func @main(%y: tensor<f32>) -> tensor<f32> {
  %x = stablehlo.constant dense<7.5> : tensor<1000000x1000000xf32>
  %b = stablehlo.broadcast_in_dim %y, dims = [] : (tensor<f32>) -> tensor<1000000x1000000xf32>
  %r = stablehlo.remainder %x, %b : tensor<1000000x1000000xf32>
  %s = stablehlo.reduce(%r init: %y) applies stablehlo.add across dimensions = [0, 1]
    : (tensor<1000000x1000000xf32>, tensor<f32>) -> tensor<f32>
  return %s : tensor<f32>
}"""


def loop_until(test):
    return f"""func.func @main() -> tensor<i64> {{
      %zero = stablehlo.constant dense<0> : tensor<i64>
      %one = stablehlo.constant dense<1> : tensor<i64>
      %end = stablehlo.constant dense<1000000000000> : tensor<i64>
      %r:2 = stablehlo.while(%i = %zero, %sum = %zero) : tensor<i64>, tensor<i64> cond {{
        %go = {test}
        stablehlo.return %go : tensor<i1>
      }} do {{
        %next = stablehlo.add %i, %one : tensor<i64>
        %more = stablehlo.add %sum, %one : tensor<i64>
        stablehlo.return %next, %more : tensor<i64>, tensor<i64>
      }}
      return %r#1 : tensor<i64>
    }}"""


LONG_LOOP = loop_until("stablehlo.compare LT, %i, %end : (tensor<i64>, tensor<i64>) -> tensor<i1>")
ENDLESS_LOOP = loop_until("stablehlo.constant dense<true> : tensor<i1>")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def children_of(pid):
    return [int(n) for file in Path(f"/proc/{pid}/task").glob("*/children") for n in file.read_text().split()]


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise AssertionError("it did not happen")


def test_a_wrong_lowering_differs():
    run = tool(EXAMPLES / "accumulate_wrong.mlir", f"--verify-against={EXAMPLES / 'accumulate_right.mlir'}")
    assert (run.status, run.stdout) == (3, "")
    assert "in1: tensor<3xi64> = " in run.stderr


def test_a_difference_is_blamed_and_keeps_the_old_output():
    Path("in.mlir").write_text(REMAINDER)
    run = tool("in.mlir", FAST, "--verify", "-o", "in.mlir", "--report=report.json")
    assert run.status == 3
    assert run.stderr.startswith("in.mlir:2:8: ")
    assert Path("in.mlir").read_text() == REMAINDER
    report = json.loads(Path("report.json").read_text())
    assert (report["version"], report["verdict"], report["counts"]["differs"]) == (1, "differs", 1)
    [check] = report["checks"]
    assert check["rewrites"][0]["location"] == "in.mlir:2:8"
    assert f"expected {check['difference']['expected']}, got {check['difference']['actual']}" in run.stderr


def test_the_seed_decides_the_inputs():
    first, again, other = (tool(FAST, "--verify", f"--verify-seed={seed}", stdin=REMAINDER) for seed in (1, 1, 2))
    assert first.stderr == again.stderr != other.stderr


def test_the_number_of_trials_can_be_chosen():
    assert "1 comparison, 5 trials" in tool("--decompose-fmod", "--verify", "--verify-trials=5", stdin=REMAINDER).stderr


def test_native_work_is_listed_and_not_judged():
    run = tool("--cse", "--verify", stdin=CUSTOM_CALL)
    assert run.status == 0
    assert "native passes: cse" in run.stderr
    assert "no rewrite was made" in run.stderr


@pytest.mark.parametrize("flags", [["--verify"], ["--verify=module"], ["--verify", "--inputs=in.npz"]])
def test_a_named_edit_is_listed_and_not_judged(flags, monkeypatch):
    apply = Driver.apply

    def apply_and_edit(driver, module, *arguments):
        driver.note_edit("new signature", body_of(module).operations[0].operation)
        return apply(driver, module, *arguments)

    monkeypatch.setattr(Driver, "apply", apply_and_edit)
    Path("in.mlir").write_text(REMAINDER)
    np.savez("in.npz", in0=np.float32([5, 7]), in1=np.float32([2, 4]))
    run = tool("in.mlir", "--decompose-fmod", *flags, "--verify-trials=1", "--report=report.json")
    assert run.status == 0
    assert "verify: unchecked edits: new signature of decompose-fmod\n" in run.stderr
    assert json.loads(Path("report.json").read_text())["unchecked_edits"] == [
        {"pass": "decompose-fmod", "edit": "new signature", "location": "in.mlir:1:1"}
    ]


def test_top_k_follows_the_total_order():
    module = """func.func @main(%x: tensor<6xbf16>) -> tensor<6xi32> {
      %r:2 = chlo.top_k(%x, k = 6) : tensor<6xbf16> -> (tensor<6xbf16>, tensor<6xi32>)
      return %r#1 : tensor<6xi32> }"""
    np.savez("in.npz", in0=np.float32([-np.nan, -0.0, 0.0, np.nan, -np.inf, np.inf]))
    assert tool("--interpret", "--inputs=in.npz", stdin=module).stdout == "out0: tensor<6xi32> = [3, 5, 2, 1, 4, 0]\n"


def test_a_custom_call_stops_only_a_whole_module():
    assert tool("--decompose-fmod", "--verify", stdin=CUSTOM_CALL).status == 0
    run = tool("--decompose-fmod", "--verify=module", stdin=CUSTOM_CALL)
    assert run.status == 4
    assert "'fused' cannot run" in run.stderr


def test_a_crash_is_not_a_pass(monkeypatch):
    monkeypatch.setattr(planning, "_has_jax", lambda: False)
    module = """func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
      %r = stablehlo.unary_einsum %x, config = "ab->" : (tensor<2x2xf32>) -> tensor<f32>
      return %r : tensor<f32> }"""
    run = tool("--verify=module", stdin=module)
    assert run.status == 4
    assert "the interpreter process crashed" in run.stderr


def test_the_report_of_a_failed_run_does_not_agree():
    assert tool("--verify", "--report=report.json", stdin="not a module").status == 1
    assert json.loads(Path("report.json").read_text())["verdict"] == "unchecked"


def test_tolerances_apply_only_when_given():
    scaled = "%k = stablehlo.constant dense<{}> : tensor<2xf32>  %r = stablehlo.{} %x, %k"
    for name, (factor, op) in {"a": (10.0, "divide"), "b": (0.1, "multiply"), "c": (0.11, "multiply")}.items():
        Path(name).write_text(REMAINDER.replace("%r = stablehlo.remainder %x, %y", scaled.format(factor, op)))
    assert tool("b", "--verify-against=a").status == 3
    assert tool("b", "--verify-against=a", "--rtol=1e-6").status == 0
    assert tool("c", "--verify-against=a", "--rtol=1e-6").status == 3


def test_other_result_types_differ_and_other_arguments_cannot_be_compared():
    Path("a").write_text(REMAINDER)
    twice = REMAINDER.replace("-> tensor<2xf32>", "-> (tensor<2xf32>, tensor<2xf32>)")
    assert tool("--verify-against=a", stdin=twice.replace("return %r :", "return %r, %r : tensor<2xf32>,")).status == 3
    assert tool("--verify-against=a", stdin=REMAINDER.replace("f32", "f64")).status == 4


@pytest.mark.parametrize(
    "flags",
    [
        ["--verify=modules"],
        ["--verify", "--verify-trials=0"],
        ["--verify", "--verify-seed=-1"],
        ["--verify", "--verify-timeout=nan"],
        ["--verify", "--rtol=-1"],
        ["--verify=module", "--entry=other"],
        ["--report=report.json"],
        ["--verify-against=-"],
    ],
)
def test_wrong_usage(flags):
    assert tool(*flags, stdin=REMAINDER).status == 2


def test_the_users_inputs_replace_drawn_ones():
    np.savez("mild.npz", in0=np.float32([5, 7]), in1=np.float32([2, 4]), out0=0)
    np.savez("harsh.npz", in0=np.float32([5, 1e10]), in1=np.float32([2, 3]))
    assert tool(FAST, "--verify", "--inputs=mild.npz", stdin=REMAINDER).status == 0
    assert (
        "result 0 at [1]: expected 1.0, got 0.0" in tool(FAST, "--verify", "--inputs=harsh.npz", stdin=REMAINDER).stderr
    )


class MakesAFile:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({}, "takes 2 inputs"),
        ({"in2": np.float32([1, 2])}, "no array in1"),
        ({"in1": np.float32([1, 2, 3])}, "in1 has shape [3]"),
        ({"in1": np.float64([1, 2])}, "in1 has type float64"),
        ({"in1": np.array(["a", "b"])}, "in1 has type str"),
        ({"in1": np.array([MakesAFile(), 1])}, "not an .npz file of plain arrays"),
    ],
)
def test_wrong_inputs_are_refused(second, message):
    np.savez("in.npz", in0=np.float32([1, 2]), **second)
    for mode in ("--interpret", "--verify"):
        run = tool(mode, "--inputs=in.npz", stdin=REMAINDER)
        assert run.status == 1
        assert message in run.stderr
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("file", ["missing.npz", ".", "cut.npz"])
def test_unreadable_inputs_are_refused(file):
    np.savez("cut.npz", in0=np.ones(100))
    os.truncate("cut.npz", 500)
    run = tool("--interpret", f"--inputs={file}", stdin=REMAINDER)
    assert (run.status, run.stderr.partition(": ")[0]) == (1, file)


def test_interpret_prints_or_saves():
    module = """func.func @f(%x: tensor<?xbf16>, %n: tensor<i32>)
        -> (tensor<?xbf16>, tensor<complex<f32>>, tensor<i32>) {
      %s = chlo.square %x : tensor<?xbf16> -> tensor<?xbf16>
      %c = stablehlo.constant dense<(1.0, -2.0)> : tensor<complex<f32>>
      %z = stablehlo.constant dense<0> : tensor<i32>
      %r = stablehlo.remainder %n, %z : tensor<i32>
      return %s, %c, %r : tensor<?xbf16>, tensor<complex<f32>>, tensor<i32> }"""
    np.savez("wide.npz", in0=np.float32([1.5, -3]), in1=np.int32(9))
    np.savez("raw.npz", in0=np.array([1.5, -3], ml_dtypes.bfloat16), in1=np.int32(9))
    assert tool("--interpret", "--inputs=wide.npz", stdin=module).stdout.splitlines() == [
        "out0: tensor<2xbf16> = [2.25, 9.0]",
        "out1: tensor<complex<f32>> = (1-2j)",
        "out2: tensor<i32> = 9",
    ]
    assert tool("--interpret", "--inputs=raw.npz", "-o", "out.npz", stdin=module).status == 0
    assert {name: x.tolist() for name, x in np.load("out.npz").items()} == {
        "out0": [2.25, 9],
        "out1": 1 - 2j,
        "out2": 9,
    }


def test_names_and_locations_stay_text(tmp_path):
    name, place = "../$(touch ran); '`touch ran`\n", r"../\22\1B[2J\0A$(touch ran)"
    module = REMAINDER.replace("@main", '@"../$(touch ran); \'`touch ran`\\0A"')
    module = module.replace("%y : tensor<2xf32>", f'%y : tensor<2xf32> loc("{place}":1:2)')
    for mode in ("rewrites", "module"):
        folder = tmp_path / mode / "a b$(touch ran)"
        run = tool(
            FAST, f"--verify={mode}", f"--entry={name}", f"--reproducer={folder}", "--report=r.json", stdin=module
        )
        assert run.status == 3
        assert "\x1b" not in run.stderr
        assert sorted(os.listdir(folder)) == ["after.mlir", "before.mlir", "inputs.npz", "reproduce.sh"]  # noqa: PTH208
        again = subprocess.run(["sh", folder / "reproduce.sh"], capture_output=True, text=True, check=False)
        assert again.returncode == 3
        assert again.stderr.splitlines()[1:4] == run.stderr.splitlines()[1:4]
    assert json.loads(Path("r.json").read_text())["checks"][0]["function"] == name
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(("module", "rewrite"), [(HUGE, "--decompose-fmod"), (LONG_LOOP, "--raise-scan")])
def test_what_is_too_large_is_checked_small_or_refused(module, rewrite):
    np.savez("in.npz", **({"in0": np.float32(2)} if module is HUGE else {}))
    run = tool(rewrite, "--verify", stdin=module)
    assert run.status == 0
    assert "as a smaller instance" in run.stderr
    for flags in (["--verify=module"], ["--interpret", "--inputs=in.npz"]):
        run = tool(*flags, stdin=module)
        assert run.status == 4
        assert "too large to run" in run.stderr


def test_a_fault_shows_in_a_smaller_instance():
    assert tool(FAST, "--verify", stdin=HUGE).status == 3


@pytest.mark.parametrize("mode", ["--verify=module", "--interpret"])
def test_a_time_out_leaves_no_process(mode):
    others = children_of(os.getpid())
    run = tool(mode, "--verify-timeout=1", stdin=ENDLESS_LOOP)
    assert run.status == 4
    assert "timed out after 1 s" in run.stderr
    assert children_of(os.getpid()) == others


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_no_process(ending):
    Path("in.mlir").write_text(ENDLESS_LOOP)
    # A job in the background inherits an ignored SIGINT.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import shlo_passes.__main__"
    command = [sys.executable, "-c", start, "in.mlir", "--verify=module", "-o", "in.mlir"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        [worker] = wait_for(lambda: children_of(process.pid))
        process.send_signal(ending)
        message = process.communicate()[1]
    if ending == signal.SIGINT:
        assert (process.returncode, message) == (130, "shlo-passes: interrupted\n")
    wait_for(lambda: not is_running(worker))
    assert Path("in.mlir").read_text() == ENDLESS_LOOP


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "shlo_passes", "--decompose-fmod", "--verify", "--verify-trials=1"]
    subprocess.run(command, input=REMAINDER.encode(), stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"0 of 1 comparisons done" in os.read(ours, 4096)


def test_a_run_without_verification_does_not_import_it():
    run = tool_process("--decompose-fmod", input=REMAINDER, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "shlo_passes.cli.verifying" in run.stderr
    assert "shlo_passes.verification" not in run.stderr


def test_a_script_without_a_main_guard_runs_once_beside_jax():
    Path("numpy.py").write_text("raise SystemExit('a worker imported from the current folder')")
    Path("scripts").mkdir()
    Path("scripts/user.py").write_text(
        f"import jax, shlo_passes\njax.numpy.ones(1)\nprint(shlo_passes.verify({REMAINDER!r}, {REMAINDER!r}).outcome)"
    )
    run = subprocess.run([sys.executable, "scripts/user.py"], capture_output=True, text=True, check=False)
    assert run.stdout == "agrees\n", run.stderr
