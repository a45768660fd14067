"""Numbers, names and tables as people read them."""

import re
import zlib
from collections.abc import Container, Iterable, Sequence


def count(value: float) -> str:
    """1234567 as 1.23M."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}"


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones."""
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def decimals(*scores: float) -> int:
    """Decimal places for scores that are shown together: more where all lie within ±1."""
    return 1 if max(map(abs, scores)) > 1 else 3


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(listed: str) -> list[str]:
    """The names in an option that separates them by commas, in lower case."""
    return [name.strip().lower() for name in listed.split(",") if name.strip()]


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(value: str) -> str:
    """`value` on one line, without the control characters that would steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in value)


def slug(name: str) -> str:
    """`name` as part of a path. Different names give different slugs, even where paths ignore letter case."""
    plain = re.sub(r"[^a-z0-9_.+-]+", "-", name.lower()).strip(".-")[:60]
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}".lstrip("-")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Container[int] = ()) -> str:
    """Aligned columns that are never wrapped or cut, so that grep works on them."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)] for row in lines
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)
