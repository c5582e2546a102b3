"""The one family of exceptions that reaches users, and `Decline`, which never does."""


class Error(Exception):
    """The base of every exception that `shlo_passes` raises."""


class UsageError(Error):
    """A flag, pass, option or argument is wrong."""


class InputError(Error):
    """A module or another input cannot be read, or the result cannot be written."""


class PassError(Error):
    """A pass failed."""


class Decline(Exception):
    """Raised by a pattern to leave an op alone. The message names the fact that is in the way."""
