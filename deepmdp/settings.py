"""Settings are frozen dataclasses. Flags, sweep files, keyword arguments and config.json all pass through here."""

import dataclasses
import functools
import math
import numbers
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

from deepmdp.errors import UsageError, unknown

REQUIRED: Any = dataclasses.MISSING

_COUNT = re.compile(r"(-?\d[\d_]{0,18}(?:\.\d{1,18})?(?:e\+?\d{1,2})?)([km]?)", re.IGNORECASE)
_MULTIPLES = {"": 1, "k": 1_000, "m": 1_000_000}


def setting[T](
    default: T,
    doc: str,
    *,
    low: float | None = None,
    high: float | None = None,
    affects_learning: bool = True,
) -> T:
    """A dataclass field with its help text and its inclusive range."""
    metadata = {"doc": doc, "low": low, "high": high, "affects_learning": affects_learning}
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_count(value: object, name: str) -> int:
    """Read 250000, 250_000, 250k, 50M or 1e6."""
    if match := _COUNT.fullmatch(str(value).strip()):
        count = Decimal(match[1].replace("_", "")) * _MULTIPLES[match[2].lower()]
        if count == int(count):
            return int(count)
    raise UsageError(f"{flag(name)} must be a whole number such as 250000, 250k or 50M, not {value!r}")


def _parse_real(value: Any, name: str) -> float:
    try:
        if isinstance(value, str | numbers.Real) and not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except ValueError:
        pass
    raise UsageError(f"{flag(name)} must be a finite number, not {value!r}")


def _convert(value: object, kind: Any, name: str) -> Any:
    if kind is int:
        return parse_count(value, name)
    if kind is float:
        return _parse_real(value, name)
    if get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in get_args(kind)}
        if str(value).lower() not in choices:
            raise unknown(flag(name), str(value), choices)
        return choices[str(value).lower()]
    if kind is str and type(value) is int:
        return str(value)
    if not isinstance(value, kind):
        raise UsageError(f"{flag(name)} must be {'true or false' if kind is bool else 'text'}, not {value!r}")
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Converts and checks every field on construction, so that an instance is always valid."""

    unavailable: ClassVar[tuple[str, ...]] = ()  # Inherited settings that must stay at their defaults.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _convert(getattr(self, field.name), self.types()[field.name], field.name)
            low, high = field.metadata["low"], field.metadata["high"]
            if low is not None and value < low:
                raise UsageError(f"{flag(field.name)} must be at least {low:,}, not {value:,}")
            if high is not None and value > high:
                raise UsageError(f"{flag(field.name)} must be at most {high:,}, not {value:,}")
            if field.name in self.unavailable and value != field.default:
                raise UsageError(f"{flag(field.name)} is not available in this suite")
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Refuse combinations that make no sense. Overrides call `super().check()`."""

    def check_installed(self) -> None:
        """Refuse what needs a missing package. Apart from `check`, since reading a run's results needs none."""

    def idle_settings(self) -> dict[str, str]:
        """The settings that have no effect, each with what it lacks."""
        return {}

    @classmethod
    @functools.cache
    def types(cls) -> dict[str, Any]:
        hints = get_type_hints(cls)
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}

    @classmethod
    def starting_values(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the presets that `given` names."""
        return {}

    @classmethod
    def resolve(cls, given: Mapping[str, Any], shared: Mapping[str, Any] | None = None) -> Self:
        """Defaults, then presets, then `shared`, then `given`. Only a `given` setting is refused for being idle."""
        values = {**(shared or {}), **given}
        starting = cls.starting_values(values)
        resolved = cls.restore(starting | values)
        for name, lack in resolved.idle_settings().items():
            if name in given and getattr(resolved, name) != starting.get(name, getattr(cls, name)):
                raise UsageError(f"{flag(name)} has no effect without {lack}")
        return resolved

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> Self:
        """Defaults, then `values`. No preset applies, so what was stored keeps its meaning when a preset changes."""
        for name in values:
            if name not in cls.types():
                raise unknown("setting", name, cls.types())
        for field in dataclasses.fields(cls):
            if field.default is REQUIRED and field.name not in values:
                raise UsageError(f"{flag(field.name)} is required")
        return cls(**values)

    def learning_settings(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)
        return {field.name: getattr(self, field.name) for field in fields if field.metadata["affects_learning"]}


def preset(kind: str, name: object, table: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The row of `table` that `name` picks in any letter case, with the name itself under `kind`."""
    key = str(name).lower()
    if key not in table:
        raise unknown(kind, str(name), table)
    return {**table[key], kind: key}


def refuse_changes(folder: object, stored: Settings, wanted: Settings) -> None:
    """A folder holds one experiment, so every setting that affects learning must stay as it was."""
    before, now = stored.learning_settings(), wanted.learning_settings()
    if changed := [f"{flag(name)} {before[name]} (not {now[name]})" for name in now if before[name] != now[name]]:
        raise UsageError(f"{folder} was started with {', '.join(changed)}; match that or choose another --out")
