"""Errors that the command line reports as one line, with no traceback."""

import difflib
from collections.abc import Iterable


class DeepMDPError(Exception):
    """Something went wrong that is no fault in the code. The message names the cause and the remedy."""

    exit_status = 1


class UsageError(DeepMDPError, ValueError):
    """The request cannot be met as it was given."""

    exit_status = 2


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, and its state is saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    spellings = {known_name.lower(): known_name for known_name in names}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.0 if len(names) > 12 else 0.6)
    remedy = f"did you mean '{spellings[nearest[0]]}'?" if nearest else f"choose from {', '.join(names)}"
    return UsageError(f"unknown {kind} {name!r}; {remedy}")
