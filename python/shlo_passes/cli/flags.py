"""Splits the command line into the tool's own flags and the passes to run."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from shlo_passes.cli import verifying
from shlo_passes.pipeline.parsing import Step, find_step, parse_pipeline, pass_names
from shlo_passes.pipeline.registry import load_file
from shlo_passes.toolchain.writing import FORMATS
from shlo_patterns.core.errors import UsageError
from shlo_patterns.core.spelling import nearest

_EXIT_STATUS = (
    "Exit status: 0 done, 1 bad input or a failed pass, 2 wrong usage, 3 results differ, 4 could not be checked."
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def _check_value(self, action: argparse.Action, value: str) -> None:
        if action.choices is not None and value not in action.choices:
            choices = "|".join(action.choices)
            raise argparse.ArgumentError(action, f"{value!r} is not one of {choices}{nearest(value, action.choices)}")

    @property
    def flags(self) -> dict[str, argparse.Action]:
        return self._option_string_actions


def build_parser() -> Parser:
    parser = Parser(
        prog="shlo-passes",
        usage='%(prog)s [IN] [--PASS[="opt=value ..."]]... [-o OUT]',
        description="Rewrites a StableHLO module with the given passes, in order.",
        epilog=_EXIT_STATUS,
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", metavar="IN", nargs="?", default="-", help="text, bytecode or a portable artifact; - or none is stdin")
    add("-o", "--output", metavar="OUT", default="-", help="written only on success; stdout by default")
    add("--pass-pipeline", metavar="PIPELINE", help="passes as one string, such as 'raise-scan{form=tree},cse'")
    add("--load", metavar="FILE.py", action="append", default=[], help="register the passes of a Python file")
    add("--remarks", action="store_true", help="say what was rewritten, and why the rest was not")
    add("--list-passes", action="store_true", help="list the passes and their options")
    add("--cmake-dir", action="store_true", help="print the folder for find_package(ShloPasses)")
    add("--version", action="store_true", help="print the version and the bindings in use")
    add("-h", "--help", action="store_true", help="print this help")

    add = parser.add_argument_group("input and output").add_argument
    add("--emit", choices=FORMATS, default="mlir", help="the output format")
    add("--target-version", metavar="X.Y.Z", help="the StableHLO version of --emit=portable; the newest by default")
    add("--entry", metavar="NAME", help="the entry function; by default main, or the only public one")
    add("--allow-unregistered-dialect", action="store_true", help="keep ops of unknown dialects")
    add("--split-input-file", action="store_true", help="treat each part between '// -----' lines as a module")
    add("--verify-diagnostics", action="store_true", help="check errors and remarks against expected-* comments")

    verifying.add_flags(parser)

    add = parser.add_argument_group("debugging").add_argument
    add("--mlir-print-ir-before-all", action="store_true", help="print the module before each pass")
    add("--mlir-print-ir-after-all", action="store_true", help="print the module after each pass")
    add("--mlir-print-debuginfo", action="store_true", help="print locations")
    add("--mlir-print-op-generic", action="store_true", help="print ops in generic form")
    add("--mlir-timing", action="store_true", help="report the time of each pass")
    add("--mlir-pass-statistics", action="store_true", help="count what each pattern rewrote and declined")
    return parser


def parse_flags(parser: Parser, argv: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    """The tool's flags, and the passes in the order given.

    Passes are picked out by hand: argparse would take the input file for the options of a pass before it.
    """
    own, passes = _separate(parser, argv)
    arguments = parser.parse_args(own)
    for file in arguments.load:
        load_file(file)
    steps: list[Step] = []
    for name, options in passes:
        if name == "pass-pipeline":
            steps += parse_pipeline(options)
        elif step := find_step(name, options):
            steps.append(step)
        else:
            valid = [*parser.flags, *(f"--{known}" for known in pass_names())]
            raise UsageError(f"unknown flag or pass --{name}{nearest(f'--{name}', valid)}")
    return arguments, steps


def _separate(parser: Parser, argv: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    own: list[str] = []
    files: list[str] = []
    passes: list[tuple[str, str]] = []
    words = iter(argv)
    for word in words:
        if word == "--":
            files += words
        elif found := re.fullmatch(r"--?([^=]+)(=(.*))?", word, re.DOTALL):  # mlir-opt takes one dash or two.
            name, value = found[1], found[3]
            flag = f"-{name}" if len(name) == 1 else f"--{name}"
            action = parser.flags.get(flag)
            if action and value is None and action.nargs != 0:
                value = action.const if action.nargs == "?" else next(words, None)
                if value is None:
                    raise UsageError(f"{flag} needs a value")
            if action and name != "pass-pipeline":
                own.append(flag if value is None else f"{action.option_strings[-1]}={value}")
            else:
                passes.append((name, value or ""))
        else:
            files.append(word)
    if len(files) > 1:
        raise UsageError(f'expected one input, got {files}; the options of a pass go as --PASS="opt=value ..."')
    return [*own, *(["--", *files] if files else [])], passes
