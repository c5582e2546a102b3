"""A user's CMake project, with each of the three ways to find us."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import EXAMPLES, ROOT, tool

pytestmark = pytest.mark.slow
CMAKE = Path(sys.executable).with_name("cmake")
PYTHON = f"-DPython3_EXECUTABLE={sys.executable}"


def cmake(*arguments, succeeds=True):
    run = subprocess.run([CMAKE, *arguments], capture_output=True, text=True)
    assert (run.returncode == 0) == succeeds, run.stdout + run.stderr
    return run.stdout + run.stderr


def user_project(folder, how_to_find, call, *flags):
    source = folder / "my project"
    shutil.copytree(EXAMPLES, source)
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(User LANGUAGES NONE)", how_to_find, call]
    (source / "CMakeLists.txt").write_text("\n".join(lines))
    cmake("-S", source, "-B", folder / "build", PYTHON, *flags)
    return folder / "build"


@pytest.mark.parametrize("way", ["package", "subdirectory", "prefix"])
def test_a_user_project_builds(tmp_path, way):
    how_to_find, flags = "find_package(ShloPasses REQUIRED)", []
    if way == "package":
        flags = [f"-DShloPasses_DIR={tool('--cmake-dir').stdout.strip()}"]
    elif way == "subdirectory":
        how_to_find = f'add_subdirectory("{ROOT}" shlo-passes)'
    else:
        cmake("-S", ROOT, "-B", tmp_path / "ours", PYTHON)
        cmake("--install", tmp_path / "ours", "--prefix", tmp_path / "prefix")
        assert (tmp_path / "prefix/share/shlo-passes/shlo_patterns/core/driver.py").exists()
        flags = [f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"]
    call = 'shlo_passes_rewrite(INPUT scan_sum.mlir OUTPUT "out/a b.mlir" PASSES "raise-scan{form=tree}" cse VERIFY)'
    build = user_project(tmp_path, how_to_find, call, *flags)
    cmake("--build", build)
    expected = tool(EXAMPLES / "scan_sum.mlir", "--raise-scan=form=tree", "--cse").stdout
    assert (build / "out/a b.mlir").read_text() == expected


def test_a_failed_verification_fails_the_build(tmp_path):
    call = "shlo_passes_rewrite(INPUT remainder.mlir OUTPUT out.mlir PASSES decompose-fmod{mode=fast} VERIFY)"
    build = user_project(tmp_path, f'add_subdirectory("{ROOT}" shlo-passes)', call)
    assert "differ" in cmake("--build", build, succeeds=False)
    assert not (build / "out.mlir").exists()


def test_the_check_target_runs_lit(tmp_path, monkeypatch):
    monkeypatch.setenv("LIT_FILTER", "fmod/declined")  # The suite itself has run by other means.
    cmake("-S", ROOT, "-B", tmp_path, PYTHON)
    assert "PASS: shlo_passes :: fmod/declined.mlir" in cmake("--build", tmp_path, "--target", "check-shlo-passes")
