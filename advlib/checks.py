"""Read single values as people type them, or say what is wrong with them."""

import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import field, fields
from difflib import get_close_matches
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

Reader = Callable[[str, Any], Any]


def number(name: str, value: object, *, minimum: float = 0.0, maximum: float = math.inf) -> float:
    """Return a finite number in ``[minimum, maximum]``, given as 2, 2.0, "1e-3" or "8/255"."""
    parsed = math.nan
    if isinstance(value, str):
        numerator, slash, denominator = value.partition("/")
        with suppress(ValueError, ZeroDivisionError):
            parsed = float(numerator) / (float(denominator) if slash else 1.0)
    elif isinstance(value, Real) and not isinstance(value, bool):
        parsed = float(value)
    if not math.isfinite(parsed):
        raise ValueError(
            f"{name} must be a finite number, written like 2, 0.5, 1e-3 or 8/255 "
            f"(with a decimal point, not a comma); got {value!r}"
        )
    if not minimum <= parsed <= maximum:
        allowed = (
            f"at least {minimum:g}" if maximum == math.inf else f"in [{minimum:g}, {maximum:g}]"
        )
        raise ValueError(f"{name} must be {allowed}; got {value!r}")
    return parsed + 0.0  # turns -0.0 into 0.0


def positive(name: str, value: object) -> float:
    """Return a finite number above zero."""
    parsed = number(name, value)
    if parsed == 0:
        raise ValueError(f"{name} must be above 0; got {value!r}")
    return parsed


def integer(name: str, value: object, *, minimum: int = 1) -> int:
    """Return a whole number of at least ``minimum``, given as 1000, 1e3 or "1000"."""
    try:
        exact = Fraction(str(value))
    except (ValueError, ZeroDivisionError):
        exact = None
    if exact is None or exact.denominator != 1 or exact < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}; got {value!r}")
    return exact.numerator


def choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if isinstance(value, str) and value in choices:
        return value
    close = get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Valid choices: {', '.join(choices)}.")


def one_of(*choices: str) -> Reader:
    return partial(choice, choices=choices)


def items(value: object) -> list[object]:
    """Return a list given as a list, as one value, or as text such as "0.5, 1, 8/255"."""
    if isinstance(value, str):
        return [item.strip().strip("'\"") for item in value.strip("[] ").split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


def setting(default: object, read: Reader, help: str) -> Any:
    """Declare a field of a frozen dataclass. ``help`` is its row in the manual, in Markdown."""
    return field(default=default, metadata={"read": read, "help": help})


def read_settings(holder: Any) -> None:
    """Pass each declared field through its reader. A default of ``None`` leaves a value open."""
    for declared in fields(holder):
        value = getattr(holder, declared.name)
        if declared.metadata and (value is not None or declared.default is not None):
            value = declared.metadata["read"](declared.name, value)
            object.__setattr__(holder, declared.name, value)
