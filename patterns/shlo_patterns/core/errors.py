"""The one family of exceptions that reaches users, and `Decline`, which never does."""

from typing import Any


class Error(Exception):
    """The base of every exception that `shlo_passes` raises."""


class UsageError(Error):
    """A flag, pass, option or argument is wrong."""


class InputError(Error):
    """A module or another input cannot be read, or the result cannot be written."""


class PassError(Error):
    """A pass failed."""


class VerificationError(Error):
    """A result that was to be verified differs, or could not be checked."""

    def __init__(self, verdict: Any) -> None:
        super().__init__(verdict)
        self.verdict = verdict


class Decline(Exception):
    """Raised by a pattern to leave an op alone. The message names the fact that is in the way."""
