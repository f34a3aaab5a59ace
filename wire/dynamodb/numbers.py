"""Exact numbers, with one spelling for each value so that equal keys compare equal."""

import decimal
import re
from decimal import Decimal

from blizzard.wire.dynamodb.errors import MalformedAttribute
from blizzard.wire.dynamodb.limits import DIGITS_MAX

# `Decimal` and `int` alone would also take "NaN", "1_000" and digits of other scripts.
DECIMAL_TEXT = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")

_is_plain_fraction = re.compile(r"-?[0-9]{1,38}+\.[0-9]{1,38}+(?<!0)").fullmatch
_is_plain = re.compile(r"-?[0-9]{1,38}(?:\.[0-9]{1,38})?").fullmatch
_EXACT = decimal.Context(
    prec=DIGITS_MAX,
    Emax=DIGITS_MAX,
    Emin=-DIGITS_MAX,
    traps=[decimal.Inexact, decimal.Subnormal, decimal.InvalidOperation],
)


def decode_number(value: object) -> int | Decimal:
    """Return a whole number as an `int`, and any other as a `Decimal` with no trailing zeros."""
    if type(value) is str:
        if _is_plain_fraction(value):
            return Decimal(value)
        if _is_plain(value):
            if "." not in value:
                return int(value)
            value = value.rstrip("0")
            return int(value[:-1]) if value[-1] == "." else Decimal(value)
        if DECIMAL_TEXT.fullmatch(value):
            return _normalize(value)
    elif type(value) is int or type(value) is Decimal:
        # Hand-made records often leave out the quotes.
        return _normalize(str(value))
    raise MalformedAttribute(value, "is not a decimal number")


def _normalize(text: str) -> int | Decimal:
    try:
        number = _EXACT.normalize(_EXACT.create_decimal(text))
    except decimal.DecimalException:
        raise MalformedAttribute(
            text, f"is past the limit of {DIGITS_MAX} digits and exponents of ±{DIGITS_MAX}"
        ) from None
    whole = int(number)
    return whole if whole == number else number
