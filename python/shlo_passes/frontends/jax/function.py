"""`jit`: a JAX function that runs its rewritten module."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

from shlo_passes.pipeline.parsing import Step, parse_pipeline
from shlo_passes.pipeline.running import Pipeline
from shlo_passes.toolchain.reading import read_trusted_bytecode
from shlo_passes.toolchain.source import Source
from shlo_passes.toolchain.writing import portable_artifact
from shlo_patterns.core.errors import UsageError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def jit(fn: Callable[Parameters, Result], pipeline: str) -> Callable[Parameters, Result]:
    """Like `jax.jit(fn)`, but runs the module that `pipeline` makes of `fn` and of its derivatives."""
    try:
        import jax
    except ImportError:
        raise UsageError('jit needs JAX: run `pip install ".[jax]"` in a clone of shlo-passes') from None
    from shlo_passes.frontends.jax.primitive import call_rewritten

    rewrite_artifact = functools.partial(_rewrite_artifact, parse_pipeline(pipeline))

    @functools.wraps(fn)
    def traced(*args: Any, **kwargs: Any) -> Any:
        return call_rewritten(lambda args, kwargs: fn(*args, **kwargs), rewrite_artifact, args, kwargs)

    return cast(Callable[Parameters, Result], jax.jit(traced))


def _rewrite_artifact(steps: Sequence[Step], artifact: bytes) -> bytes:
    module = Pipeline(steps).run(read_trusted_bytecode(Source(artifact, "<jax>"), allow_unregistered=False))
    version = re.search(rb"StableHLO_v([\d.]+)", artifact)  # The version that this JAX reads.
    return portable_artifact(module, version[1].decode() if version else None)
