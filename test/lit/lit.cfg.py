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
config.substitutions += [("%opt", "%python -m shlo_passes"), ("%python", shlex.quote(sys.executable))]
