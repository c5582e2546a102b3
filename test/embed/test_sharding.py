"""Rewritten programs under XLA's SPMD partitioner, on four CPU devices."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "program", ["scans_along_an_unsharded_axis", "constraints_inside_the_function", "a_sharding_on_the_replaced_op"]
)
def test_sharded_program(program):
    script = Path(__file__).with_name("sharded_programs.py")
    run = subprocess.run([sys.executable, script, program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
