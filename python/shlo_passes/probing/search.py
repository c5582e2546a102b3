"""Runs many cases, shrinks and saves those that fail, and counts the outcomes."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shlo_passes.probing.cases import Case
from shlo_passes.probing.shrinking import shrink
from shlo_passes.probing.trials import NoReference, Trial, Trials
from shlo_passes.toolchain.files import write_atomically
from shlo_passes.verification.inputs.arrays import archive_of
from shlo_patterns.core.errors import InputError
from shlo_patterns.core.ops import CONSTANTS
from shlo_patterns.core.remarks import printable
from shlo_patterns.core.walking import body_of
from shlo_patterns.target.rules import short_name

_REASONS_SHOWN, _OPS_SHOWN, _LONGEST_REASON = 10, 12, 240
_SHRUNK_FOR_EACH_MESSAGE = 3
"""Shrinking takes dozens of conversions, and equal refusals mostly have one cause."""


@dataclass
class Search:
    trials: Trials
    folder: Path | None = None
    """Where to save the failures."""
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    _declines: dict[str, list[str]] = field(default_factory=dict)
    _refusals: collections.Counter[str] = field(default_factory=collections.Counter)

    def __post_init__(self) -> None:
        try:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.folder}: error: cannot make this folder: {error.strerror}") from error

    @property
    def has_failures(self) -> bool:
        return bool(self.counts["refused"] or self.counts["wrong"])

    def run(self, name: str, case: Case) -> Iterator[str]:
        """Runs one case, and gives a line unless it is right or declined."""
        trial = self.trials.run(case)
        if self.trials.is_xla_at_fault(trial):
            trial = Trial(case, "right")
        self.counts[trial.outcome] += 1
        if trial.outcome == "declined":
            self._declines.setdefault(_kind_of(trial.reason), []).append(name)
        elif trial.outcome == "unchecked":
            yield printable(f"{name}: unchecked: {trial.reason[:_LONGEST_REASON]}")
        elif trial.has_failed:
            if self._is_worth_shrinking(trial):
                trial = shrink(trial, self.trials)
            blame = " by --legalize" if trial.is_ours and trial.outcome == "wrong" else ""
            line = printable(f"{name}: {trial.outcome}{blame}: {_outline(trial.case)}: {trial.reason}")
            if self.folder:
                self._save(self.folder / name, trial.case, line)
            yield line[: 2 * _LONGEST_REASON]

    def summary(self) -> Iterator[str]:
        for reason, names in sorted(self._declines.items(), key=lambda item: -len(item[1]))[:_REASONS_SHOWN]:
            yield printable(f"{len(names)} declined, such as {names[0]}: {reason}")
        outcomes = ["right", "declined", "refused", "wrong", *["unchecked"] * ("unchecked" in self.counts)]
        yield f"of {self.counts.total()}: " + ", ".join(f"{self.counts[outcome]} {outcome}" for outcome in outcomes)

    def _is_worth_shrinking(self, trial: Trial) -> bool:
        self._refusals[kind := _kind_of(trial.reason)] += trial.outcome == "refused"
        return self._refusals[kind] <= _SHRUNK_FOR_EACH_MESSAGE

    def _save(self, stem: Path, case: Case, comment: str) -> None:
        try:
            [results] = self.trials.on_xla(case.text, [case.inputs])
        except NoReference:
            results = []
        write_atomically(f"{stem}.mlir", f"// {comment}\n{case.text!s}".encode())
        write_atomically(f"{stem}.npz", archive_of(case.inputs, "in", out=results))


def _kind_of(reason: str) -> str:
    """The first line of a message, without the places, sizes and values that differ from case to case."""
    line = re.sub(r"^.*?error: ", "", reason.partition("\n")[0], count=1)
    line = re.sub(r"(?<![a-z\d])\d+(x\d+)*", "N", line)
    half = _LONGEST_REASON // 2
    return line if len(line) <= _LONGEST_REASON else f"{line[:half]} ... {line[-half:]}"


def _outline(case: Case) -> str:
    with case.opened() as (_, main):
        names = [short_name(op.operation.name) for op in body_of(main) if op.operation.name not in CONSTANTS][:-1]
    return f"{len(names)} ops" if len(names) > _OPS_SHOWN else ", ".join(names) or "no op"
