"""The one way to check settings: pydantic, with its faults reworded as one line."""

import dataclasses
import functools
import re
from typing import Any, dataclass_transform

import pydantic

from jaxalign.errors import InputError, unknown

_CONFIG = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
_UNKNOWN_SETTING = ("extra_forbidden", "unexpected_keyword_argument")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, pydantic.Field))
def settings[Settings](cls: type[Settings]) -> type[Settings]:
    """Makes a frozen dataclass whose fields are checked against their annotations, by `dataclasses.replace` too."""
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=_CONFIG)
    initialise = checked.__init__

    @functools.wraps(initialise)
    def __init__(self: Settings, /, *values: Any, **named: Any) -> None:
        try:
            initialise(self, *values, **named)
        except pydantic.ValidationError as error:
            raise first_fault(error, [field.name for field in dataclasses.fields(checked)]) from None

    checked.__init__ = __init__
    return checked


def first_fault(error: pydantic.ValidationError, known: list[str]) -> InputError:
    """`known` lists the outermost settings, to suggest one in place of a misspelt name."""
    # A misspelt setting also leaves one missing, and is the more useful of the two to hear of.
    fault = min(error.errors(), key=lambda fault: fault["type"] not in _UNKNOWN_SETTING)
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] in _UNKNOWN_SETTING:
        return unknown("setting", where, known) if len(fault["loc"]) == 1 else InputError(f"{where}: no such setting")
    if fault["type"] == "literal_error":
        return unknown(where, str(fault["input"]), re.findall(r"'([^']*)'", fault["ctx"]["expected"]))
    if fault["type"] == "value_error":
        return InputError(": ".join(filter(None, [where, str(fault["ctx"]["error"])])))
    if fault["msg"].startswith("Input should"):
        return InputError(f"{where} must{fault['msg'].removeprefix('Input should')}, not {fault['input']!r:.80}")
    return InputError(f"{where}: {fault['msg']}")
