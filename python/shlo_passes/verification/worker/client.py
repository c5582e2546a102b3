"""Starts, asks and stops the child processes that run programs."""

import concurrent.futures
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, TypeVar

from shlo_passes.verification.program import CannotCheck, Program, ProgramFacts
from shlo_passes.verification.settings import Settings
from shlo_passes.verification.worker.wire import as_bits, from_carriers
from shlo_patterns.core.types import Array

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 8
_LONGEST_WAIT = 1e6  # Timers refuse much more.


class TimedOut(CannotCheck):
    pass


class Worker:
    """One child process, started when it is first needed and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes]
        self._lock = threading.Lock()
        self._loaded: dict[Program, tuple[int, ProgramFacts]] = {}
        self._last_inputs: dict[int, Array] = {}
        self._refusal: CannotCheck | None = None
        self._is_closed = False
        self._deadline = 0.0

    @contextlib.contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        """One job. Once its time is up, the process is killed and every request raises `TimedOut`."""
        self._deadline, self._refusal = time.monotonic() + seconds, None
        timer = threading.Timer(min(seconds, _LONGEST_WAIT), self._kill, [TimedOut(f"timed out after {seconds:g} s")])
        timer.start()
        try:
            if self._loaded:
                self._loaded, self._last_inputs = {}, {}
                self._ask("clear")
            yield
        finally:
            timer.cancel()
            timer.join()
            if self._refusal:
                self.stop()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def facts(self, program: Program) -> ProgramFacts:
        if program not in self._loaded:
            answer = self._ask("load", program)
            self._loaded[program] = answer
        return self._loaded[program][1]

    def run(self, program: Program, inputs: Sequence[Array]) -> list[Array]:
        """The program's results. An array that the last run had is not sent again, so it must not have changed."""
        types = self.facts(program).results
        fresh = {slot: array for slot, array in enumerate(inputs) if array is not self._last_inputs.get(slot)}
        self._last_inputs |= fresh
        sent = {slot: as_bits(array) for slot, array in fresh.items()}
        return from_carriers(self._ask("run", self._loaded[program][0], sent, doer=program.engine), types)

    def close(self) -> None:
        """Ends the process for good, from any thread."""
        self._is_closed = True
        self._kill(CannotCheck("interrupted"))

    def stop(self) -> str:
        """Ends the process and waits for it. Says how it ended, with its last error message."""
        process, self._process, self._loaded, self._last_inputs = self._process, None, {}, {}
        if process is None:
            return ""
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
        with self._errors as errors:
            errors.seek(0)
            lines = errors.read().decode(errors="replace").strip().splitlines()
        status = process.returncode
        ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        message = next((line for line in reversed(lines) if "error" in line.lower()), lines[-1] if lines else "")
        return f"{ending}: {message[:200]}" if message else ending

    def _kill(self, reason: CannotCheck) -> None:
        with self._lock:
            self._refusal = reason
            if process := self._process:
                process.kill()

    def _ask(self, method: str, *arguments: object, doer: str = "worker") -> Any:
        with self._lock:
            if self._refusal or self._is_closed:
                raise self._refusal or CannotCheck("interrupted")
            process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            request = min(max(self.seconds_left, 0), _LONGEST_WAIT), method, arguments
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            last_words = self.stop()
            raise self._refusal or CannotCheck(f"the {doer} process crashed ({last_words})") from None
        if isinstance(answer, CannotCheck):
            raise answer
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        # A new interpreter: a fork is unsafe once jax has threads, and `multiprocessing` runs the user's script again.
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),  # noqa: PTH100
            "JAX_PLATFORMS": "cpu",
            "OPENBLAS_NUM_THREADS": "1",
            "XLA_FLAGS": "",
        }
        try:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "shlo_passes.verification.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=environment,
            )
        except OSError as error:
            raise CannotCheck(f"cannot start a worker process: {error.strerror}") from error


def run_jobs(jobs: Sequence[Job], do: Callable[[Job, Worker], Result], settings: Settings) -> list[Result]:
    """Does the jobs side by side. However this ends, Ctrl-C included, no process outlives it."""
    if not jobs:
        return []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = [Worker() for _ in range(min(cores, len(jobs), _MOST_WORKERS))]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def do_one(job: Job) -> Result:
        worker = idle.get()
        try:
            return do(job, worker)
        finally:
            idle.put(worker)

    threads = concurrent.futures.ThreadPoolExecutor(len(workers))
    try:
        settings.progress(0, len(jobs))
        futures = [threads.submit(do_one, job) for job in jobs]
        for done, _ in enumerate(concurrent.futures.as_completed(futures), 1):
            settings.progress(done, len(jobs))
        return [future.result() for future in futures]
    finally:
        for worker in workers:
            worker.close()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()
