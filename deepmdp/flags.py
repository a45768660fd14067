"""Command-line flags, derived from settings classes."""

import argparse
import dataclasses
import inspect
from typing import Any, NoReturn, get_args

from deepmdp.errors import UsageError, unknown
from deepmdp.settings import REQUIRED, Settings, flag

_METAVARS = {int: "N", float: "X", str: "TEXT"}


class Parser(argparse.ArgumentParser):
    """Returns only what was given, so that presets can fill in the rest, and reports a mistake in one line."""

    def __init__(self, command: str, usage: str, description: str) -> None:
        name = f"deepmdp {command}"
        super().__init__(name, f"{name} {usage}", description, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def add_settings(self, kind: type[Settings], *, changeable_only: bool = False) -> None:
        """One group of flags for each class that `kind` inherits settings from, headed by its docstring."""
        defaults = kind.starting_values({})
        fields = {field.name: field for field in dataclasses.fields(kind)}
        for base in kind.__mro__:
            group = self.add_argument_group(base.__doc__)
            for name in inspect.get_annotations(base):
                field = fields.pop(name, None)
                if (
                    field is None
                    or name in kind.unavailable
                    or (changeable_only and field.metadata["affects_learning"])
                ):
                    continue
                default = defaults.get(name, field.default)
                silent = changeable_only or default is REQUIRED or default == ""
                shown = "" if silent else f" (default: {default})"
                group.add_argument(flag(name), help=field.metadata["doc"] + shown, **_form(kind.types()[name]))

    def given(self, arguments: list[str]) -> dict[str, Any]:
        values, extra = self.parse_known_args(arguments)
        if extra and extra[0].startswith("-"):
            raise unknown("flag", extra[0].partition("=")[0], self._option_string_actions)
        if extra:
            self.error(f"unexpected argument {extra[0]!r}")
        return vars(values)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _form(kind: Any) -> dict[str, Any]:
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    return {"metavar": _METAVARS.get(kind) or "|".join(map(str, get_args(kind)))}
