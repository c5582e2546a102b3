"""A worker's main loop: answers pickled requests from standard input, until that closes."""

import contextlib
import ctypes
import os
import pickle
import signal
import sys

from shlo_passes.verification.program import CannotCheck, Program, ProgramFacts
from shlo_passes.verification.worker.loading import LoadedProgram
from shlo_patterns.core.errors import Decline, Error
from shlo_patterns.core.types import Array

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 5


class _Service:
    def __init__(self) -> None:
        self._programs: list[LoadedProgram] = []
        self._inputs: dict[int, Array] = {}

    def clear(self) -> None:
        self._programs, self._inputs = [], {}

    def load(self, program: Program) -> tuple[int, ProgramFacts]:
        self._programs.append(LoadedProgram(program))
        return len(self._programs) - 1, self._programs[-1].facts

    def run(self, number: int, new_inputs: dict[int, Array]) -> list[Array]:
        """The other inputs are those of the last run."""
        self._inputs |= new_inputs
        return self._programs[number].run([self._inputs[slot] for slot in range(len(self._inputs))])


def _confine() -> None:
    """Ties the process's life to its parent's, and keeps a crash from costing a core dump or all the memory."""
    if sys.platform == "linux":
        import resource

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory // 2)):
            with contextlib.suppress(ValueError):  # The limit is lower already.
                resource.setrlimit(limit, (most, most))


def _end_after(seconds: float) -> None:
    """In case the parent is gone. The signal needs no handler, which could not run while the interpreter does."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _serve() -> None:
    _confine()
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Native code prints, too.
    service = _Service()
    while requests.peek(1):
        seconds, method, arguments = pickle.load(requests)
        _end_after(seconds + _GRACE_SECONDS)
        try:
            answer = getattr(service, method)(*arguments)
        except CannotCheck as error:
            answer = error
        except (Decline, Error) as error:
            answer = CannotCheck(str(error))
        except Exception as error:
            answer = CannotCheck(f"{type(error).__name__}: {error}".strip().splitlines()[0])
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
        _end_after(0)


if __name__ == "__main__":
    _serve()
