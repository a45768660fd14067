"""A live display on a terminal, and plain lines anywhere else."""

from collections.abc import Mapping
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from deepmdp import text


class Progress:
    def __init__(self, total: int, quiet: bool = False) -> None:
        self._total = total
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        interactive = self._console.is_interactive and not quiet
        self._live = Live(console=self._console, auto_refresh=False) if interactive else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def show(self, done: int, position: str, speed: float, values: Mapping[str, float], log: bool) -> None:
        """Redraw the display. Without one, print a line if `log` is set."""
        left = text.duration(max(self._total - done, 0) / speed) if speed else "?"
        headline = f"{position} | {speed:,.0f} steps/s | {left} left"
        details = "  ".join(f"{name} {text.number(value)}" for name, value in values.items())
        if self._live:
            bar = ProgressBar(self._total, done, width=min(self._console.width, 80))
            self._live.update(Group(Text(headline, style="bold"), bar, Text("\n" + details)), refresh=True)
        elif log:
            self.say(f"{headline} | {details}" if details else headline)
