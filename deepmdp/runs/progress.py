"""A live display on a terminal, and plain lines anywhere else."""

import contextlib
from collections.abc import Mapping
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from deepmdp import text

REDRAW_SECONDS = 0.5


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would exit.


class Progress:
    """Output that fails, as when a terminal or a pipe closes, is dropped: it must not cost a run its progress."""

    def __init__(self, total: int, quiet: bool = False) -> None:
        self._total = total
        self._console = _Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        interactive = self._console.is_interactive and not quiet
        self._live = Live(console=self._console, auto_refresh=False) if interactive else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()

    def say(self, message: str) -> None:
        with contextlib.suppress(OSError):
            self._console.print(message, soft_wrap=True)

    def pace(self, done: int, speed: float) -> str:
        return f"{speed:,.0f} steps/s | {text.duration(max(self._total - done, 0) / speed) if speed else '?'} left"

    def show(self, done: int, headline: str, values: Mapping[str, float], log: bool) -> None:
        """Redraw the display. Without one, print a line if `log` is set."""
        details = "  ".join(f"{name} {text.number(value)}" for name, value in values.items())
        if self._live:
            bar = ProgressBar(self._total, done, width=min(self._console.width, 80))
            with contextlib.suppress(OSError):
                self._live.update(Group(Text(headline, style="bold"), bar, Text("\n" + details)), refresh=True)
        elif log:
            self.say(f"{headline} | {details}" if details else headline)
