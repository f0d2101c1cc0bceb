"""Adds to stored totals without damage.

SQLite's own `+` reads decimals as floats and other text as 0, goes over to floats at 64 bits, and makes null of NaN.
"""

from decimal import MAX_PREC, Context, Decimal
from math import isfinite
from typing import Any

SQLITE_FUNCTION = "waterspout_add"

_EXACT = Context(prec=MAX_PREC, traps=[])


def added(total: Any, amount: Any) -> Any:
    """`+`, where NumPy's integers don't wrap round and decimals aren't rounded."""
    if type(amount).__module__ == "numpy":
        amount = amount.tolist()
    return _EXACT.add(total, amount) if isinstance(total, Decimal) or isinstance(amount, Decimal) else total + amount


def sqlite_expression(stored: str, amount: str, has_decimals: bool) -> str:
    """Leaves to `+` the sums that it gets right."""
    call, plain = f"{SQLITE_FUNCTION}({stored}, {amount})", f"{stored} + {amount}"
    if has_decimals:
        return call
    whole = f"typeof({plain}) = 'integer' AND typeof({stored}) = 'integer' AND typeof({amount}) = 'integer'"
    real = f"typeof({amount}) = 'real' AND typeof({stored}) IN ('real', 'integer') AND abs({plain}) < 9e999"
    return f"CASE WHEN {whole} OR {real} THEN {plain} ELSE {call} END"


def sqlite_sum(stored: Any, amount: Any) -> int | float | str:
    """A number where SQLite can hold the sum as one, and else text. Raises ValueError for a sum that it can't hold."""
    total = _EXACT.add(_EXACT.create_decimal(str(stored)), _EXACT.create_decimal(str(amount)))
    if not isfinite(total):
        raise ValueError(f"the stored {stored!r:.100} plus {amount!r:.100} is no finite number")
    if total.same_quantum(1) and -(2**63) <= total < 2**63:
        return int(total)
    if isinstance(stored, int) and isinstance(amount, int):
        raise ValueError(f"the stored {stored} plus {amount} is beyond 64 bits")
    # SQLite keeps 15 digits between a float and its text.
    fits_float = Decimal(f"{float(total):.15g}") == total
    return float(total) if fits_float or str not in (type(stored), type(amount)) else f"{total:f}"
