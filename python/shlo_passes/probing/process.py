"""`BackEnd`: a runner in a child process, since back ends abort, hang and corrupt their heaps."""

import multiprocessing
import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from shlo_passes.probing.runners import RUNNERS
from shlo_patterns.core.errors import UsageError
from shlo_patterns.core.types import Array

_TIME_LIMIT, _GRACE = 120, 3


class Refused(Exception):
    """The back end did not give results."""


class BackEnd:
    """Use it in a `with` block. The child is started again after it has died."""

    def __init__(self, runner: str) -> None:
        self._runner = runner
        self._child: Any = None

    def __enter__(self) -> "BackEnd":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(self, text: str, inputs: Sequence[Array]) -> list[Array]:
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._child = context.Process(target=_serve, args=(self._runner, far_end), daemon=True)
            self._child.start()
            far_end.close()
        try:
            self._pipe.send((text, inputs))
            if not self._pipe.poll(_TIME_LIMIT):
                raise TimeoutError
            answer: list[Array] | Exception = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.stop()
            raise Refused("it hangs" if isinstance(error, TimeoutError) else "it crashes") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        if self._child is not None:
            self._pipe.close()  # That ends a child which still listens.
            self._child.join(_GRACE)
            self._child.kill()
            self._child.join()
            self._child = None


def _serve(runner: str, pipe: Connection) -> None:
    for stream in (1, 2):  # Converters log from native code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    while True:
        text, inputs = pipe.recv()
        try:
            pipe.send(RUNNERS[runner](text)(inputs))
        except ModuleNotFoundError as error:
            pipe.send(UsageError(f"the back end {runner} is not installed: {error}"))
        except Exception as error:
            pipe.send(Refused(" ".join(str(error).split())[:200] or type(error).__name__))
