"""Runs the lit suite, one folder a test, so that one command runs everything."""

import subprocess
import sys
from pathlib import Path

import pytest

LIT = Path(__file__).parent / "lit"
FOLDERS = sorted({file.relative_to(LIT).parts[0] for file in LIT.glob("*/*.mlir")})


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n == "torch")) for n in FOLDERS])
def test_lit(name, tmp_path):
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    run = subprocess.run([*lit, "-v", f"--param=output={tmp_path}", LIT / name], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
