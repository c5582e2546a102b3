"""Runs each `.mlir` file below this folder. `%opt` is the tool, and `%python` its interpreter."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "shlo_passes"
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = globals()["lit_config"].params.get("output") or tempfile.mkdtemp(prefix="shlo-passes-lit-")
config.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
config.environment |= {name: os.environ[name] for name in ("PYTHONPATH", "SHLO_PASSES_BINDINGS") if name in os.environ}
if "old-bindings" in globals()["lit_config"].params:
    # `// UNSUPPORTED: old-bindings` marks a test of something that StableHLO lacked in 2025.
    config.available_features.add("old-bindings")
    # This run tests the bindings, and the usual one the rewrites, so a few trials will do.
    config.substitutions.append((r"--verify(?![-=\w])", "--verify --verify-trials=4"))
config.substitutions += [("%opt", "%python -m shlo_passes"), ("%python", shlex.quote(sys.executable))]
