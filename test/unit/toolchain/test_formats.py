"""Input as people have it, and every output format."""

import codecs
import random

import pytest

from shlo_passes.toolchain import limits
from support import EXAMPLES, tool, tool_process

TEXT = (EXAMPLES / "scan_sum.mlir").read_text()
ANNOTATED = """sdy.mesh @mesh = <["x"=2]>
func.func @forward(%x: tensor<2xf32> {my.note = "kept"}) -> tensor<2xf32> {
  %z = stablehlo.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
  %0 = stablehlo.negate %x {my.flag, sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>}
    : tensor<2xf32> loc("model.py":3:4)
  return %0 : tensor<2xf32>
}"""


def output_of(*arguments, stdin):
    run = tool(*arguments, stdin=stdin)
    assert run.status == 0, run.stderr
    return run.data


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("Julia", "Júlia").encode("latin-1"),
    ],
    ids=["utf-8 mark", "crlf", "powershell", "utf-16-be", "utf-32", "latin-1 comment"],
)
def test_an_encoding_changes_nothing(tmp_path, data):
    file = tmp_path / "in.mlir"
    outputs = []
    for content in (TEXT.encode(), data):
        file.write_bytes(content)
        outputs.append(output_of(file, "--mlir-print-debuginfo", stdin=""))
    assert outputs[0] == outputs[1]
    assert output_of(stdin=data) == output_of(stdin=TEXT)


@pytest.mark.parametrize("emit", ["generic", "bytecode", "portable"])
def test_formats_round_trip(emit):
    assert output_of(stdin=output_of(f"--emit={emit}", stdin=TEXT)) == output_of(stdin=TEXT)


@pytest.mark.parametrize("emit", ["mlir", "bytecode", "portable"])
def test_annotations_survive(emit):
    stored = output_of(f"--emit={emit}", "--mlir-print-debuginfo", stdin=ANNOTATED)
    text = output_of("--decompose-fmod", "--mlir-print-debuginfo", stdin=stored).decode()
    assert all(part in text for part in ('my.note = "kept"', '<@mesh, [{"x"}]>', '"model.py":3:4'))
    assert ("my.flag" in text) == (emit != "portable")


def test_a_portable_artifact_warns_of_a_unit_attribute_and_takes_a_version():
    run = tool(
        "--emit=portable", "--target-version=1.8.0", stdin=TEXT.replace(": tensor<1xf32>", "{a.b} : tensor<1xf32>")
    )
    assert b"StableHLO_v1.8.0" in run.data
    assert "warning: a portable artifact cannot hold the unit attribute 'a.b'" in run.stderr
    for version in ("99.0.0", "1.8", "latest"):
        assert tool("--emit=portable", f"--target-version={version}", stdin=TEXT).status == 2


def test_an_op_that_is_newer_than_the_target_version():
    text = (EXAMPLES / "remainder.mlir").read_text().replace("stablehlo.remainder %x, %y", "stablehlo.tan %x")
    run = tool("--emit=portable", "--target-version=1.0.0", stdin=text)
    assert (run.status, "cannot write the module as StableHLO 1.0.0" in run.stderr) == (1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%r = chlo.erf %x : tensor<2xf32> -> tensor<2xf32>", "dialect of chlo.erf"),
        (
            '%r = stablehlo.abs %x {sdy.sharding = #sdy.sharding_per_value<[<mesh<["x"=2]>, [{}]>]>} : tensor<2xf32>',
            "dialect sdy, which an attribute",
        ),
    ],
)
def test_other_dialects_need_a_version_that_can_hold_them(line, message):
    text = f"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{ {line} return %r : tensor<2xf32> }}"
    run = tool("--emit=portable", "--target-version=1.10.0", stdin=text)
    assert (run.status, run.data, message in run.stderr) == (1, b"", True), run.stderr
    assert output_of(stdin=output_of("--emit=portable", "--target-version=1.11.0", stdin=text)) == output_of(stdin=text)


def test_a_unit_attribute_of_stablehlo_is_stored():
    text = """func.func @main(%x: tensor<2xf32>, %root: tensor<1xi32>) -> tensor<2xf32> {
      %r = "stablehlo.collective_broadcast"(%x, %root) {has_dynamic_root, replica_groups = dense<0> : tensor<1x1xi64>}
        : (tensor<2xf32>, tensor<1xi32>) -> tensor<2xf32>
      return %r : tensor<2xf32> }"""
    if tool(stdin=text).status:
        pytest.skip("this StableHLO has no dynamic root")
    assert b"has_dynamic_root" in output_of(stdin=output_of("--emit=portable", stdin=text))


def test_a_constant_that_would_crash_the_hlo_converter():
    text = "func.func @main() { %r = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf6E2M3FN> return }"
    run = tool("--emit=hlo", stdin=text)
    assert (run.status, "XLA cannot take a constant tensor<2xf6E2M3FN>" in run.stderr) == (1, True)


def test_hlo_takes_any_entry_function():
    two = TEXT.replace("@main", "@sums") + (EXAMPLES / "remainder.mlir").read_text()
    assert b"remainder(" in output_of("--emit=hlo", stdin=two)
    assert b"while(" in output_of("--emit=hlo", "--entry=sums", stdin=two)
    assert "did you mean 'sums'" in tool("--emit=hlo", "--entry=sum", stdin=two).stderr
    assert "choose one of" in tool("--emit=hlo", stdin=two.replace("@main", "@other")).stderr


def test_hlo_text_is_told_apart():
    run = tool(stdin=output_of("--emit=hlo", stdin=TEXT))
    assert (run.status, "this is XLA HLO text" in run.stderr) == (1, True)


def test_colour_codes_are_named():
    run = tool(stdin=f"\x1b[32m{TEXT}\x1b[0m")
    assert (run.status, "colour codes" in run.stderr) == (1, True)
    assert output_of(stdin=f"// \x1b[32m\n{TEXT}") == output_of(stdin=TEXT)


def test_unknown_dialects_need_the_flag():
    text = '"my.op"() {my.attribute = #my.thing<1>} : () -> ()'
    assert tool(stdin=text).status == 1
    assert text in output_of("--allow-unregistered-dialect", "--decompose-fmod", stdin=text).decode()


@pytest.mark.parametrize("emit", ["mlir", "bytecode", "portable"])
def test_truncated_input(emit):
    data = output_of(f"--emit={emit}", stdin=TEXT)
    run = tool(stdin=data[: len(data) // 2])
    assert (run.status, run.data, "error: " in run.stderr) == (1, b"", True)


@pytest.mark.parametrize(
    "data", [random.Random(0).randbytes(999), b"\xff\xd8\xff", TEXT.encode("utf-16-le"), b"ML\xefR"]
)
def test_binary_input(data):
    run = tool(stdin=data)
    assert (run.status, len(run.stderr.splitlines())) == (1, 1)


@pytest.mark.parametrize(
    ("spelled", "name"),
    [
        (r"caf\E9.py", r"caf\xe9.py"),
        ("café.py", "café.py"),
        (r"a\0A\1B.py", r"a\n\x1b.py"),
        (r"a\22\\41.py", r'a"\41.py'),
    ],
)
def test_any_file_name_in_a_location(spelled, name):
    text = f"""func.func @main(%x: tensor<i8>) -> tensor<i8> {{
      %0 = stablehlo.remainder %x, %x : tensor<i8> loc("{spelled}":1:2)
      return %0 : tensor<i8>
    }}"""
    assert tool_process("--decompose-fmod", "--remarks", input=text).stderr.startswith(f"{name}:1:2: remark: ")


def test_a_function_name_that_is_not_utf8():
    run = tool("--emit=hlo", stdin=r'func.func @"caf\E9"() { return }')
    assert (run.status, "is not UTF-8" in run.stderr) == (1, True)


@pytest.mark.slow
def test_torch_ops_cannot_be_written_as_stablehlo():
    run = tool(EXAMPLES / "torch_embedding_bag_backward.mlir", "--emit=portable")
    assert (run.status, "run --torch-to-stablehlo first" in run.stderr) == (1, True)


def test_empty_input_is_an_empty_module_and_a_warning():
    run = tool(stdin="")
    assert (run.status, run.stdout, run.stderr) == (0, "module {\n}\n", "shlo-passes: warning: <stdin> is empty\n")


@pytest.mark.parametrize("emit", ["generic", "bytecode", "portable"])
def test_a_damaged_op_name(tmp_path, emit):
    (file := tmp_path / "damaged").write_bytes(output_of(f"--emit={emit}", stdin=TEXT).replace(b"while", b"wh\xe9le"))
    run = tool_process(file)
    assert (run.returncode, "Traceback" in run.stderr) == (1, False)
    assert "error: a name or string here is not UTF-8" in run.stderr


def nested_ifs(depth):
    opening, closing = '"stablehlo.if"(%p) ({\n', "stablehlo.return }, { stablehlo.return }) : (tensor<i1>) -> ()\n"
    return f"func.func @main(%p: tensor<i1>) {{\n{opening * depth}{closing * depth}return }}"


def aliases(count, template):
    chain = "".join(f"#a{n + 1} = {template.format(f'#a{n}')}\n" for n in range(count))
    return f"#a0 = loc(unknown)\n{chain}module attributes {{my.deep = #a{count}}} {{}}"


@pytest.mark.parametrize(
    "text",
    [
        nested_ifs(4000),
        f"module attributes {{my.deep = {'[' * 50000}{']' * 50000}}} {{}}",
        f"func.func private @f({'tuple<' * 50000}{'>' * 50000})",
        f"module attributes {{my.deep = affine_map<(d0) -> ({'-' * 300000}d0)>}} {{}}",
        aliases(50000, "[{}]"),
        aliases(50000, 'loc("name"({}))'),
        aliases(60, "[{0}, {0}]"),
    ],
    ids=["regions", "attributes", "types", "affine", "aliases", "locations", "doubling aliases"],
)
def test_input_past_a_limit_is_refused(text):
    run = tool_process(input=text)
    assert (run.returncode, "past the limit of" in run.stderr) == (1, True)


def test_input_within_the_limits_is_read():
    brackets = "(" * 5000
    text = f'// {brackets}\n{nested_ifs(490)} loc("{brackets}")'
    assert tool_process("--raise-scan", "--emit=bytecode", "-o", "/dev/null", input=text).returncode == 0


def test_the_size_limit(tmp_path):
    with (tmp_path / "sparse.mlir").open("wb") as file:
        file.truncate(limits.MAX_INPUT_BYTES + 1)
    assert "larger than the limit" in tool(tmp_path / "sparse.mlir").stderr
