"""Numbers such as -999, which stand for a missing response."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from jaxalign.errors import InputError

_REPEATED_DIGITS = [int(digit * length) for digit in "789" for length in range(3, 10)]
_POSITIVE = [*_REPEATED_DIGITS, 99, 997, 998, 9997, 9998, 99.99, 999.9, 999.99, 9999.9, 9999.99, 32767, 1e20, 1e30]
_CODES = np.array([*_POSITIVE, *np.negative(_POSITIVE), -9, -77, -88, -98, -1000, -32768, 65535])
_FEWEST_OTHERS = 5
_NO_CODES = "none"


def blank_codes(values: np.ndarray, declared: Sequence[str], where: Callable[[int, int], str]) -> None:
    """Sets the `declared` codes in [row, target] `values` to NaN, and refuses any other far-off code."""
    for code in declared:
        with contextlib.suppress(ValueError):  # a word, which is dealt with where text becomes numbers
            values[values == float(code)] = np.nan
    if _NO_CODES not in declared:
        codes = ",".join([*declared, "CODE"])
        refuse_codes(values, where, f"give --missing={codes}; if it is real, --missing={_NO_CODES}")


def blank_far_codes(values: np.ndarray, declared: Sequence[str], where: Callable[[int], str]) -> None:
    """As `blank_codes`, for a [row] covariate. A response's code, such as 0, may be one of its ordinary values."""
    codes = []
    for code in declared:
        with contextlib.suppress(ValueError):
            codes.append(float(code))
    others = _without(values, np.array(codes))
    for number in codes:
        if abs(number) > 1 and _is_far(number, int((values == number).sum()), others):
            values[values == number] = np.nan
    if _NO_CODES not in declared:
        blank_codes(values[:, None], (), lambda row, _: where(row))


def refuse_codes(values: np.ndarray, where: Callable[[int, int], str], remedy: str) -> None:
    """A usual code is taken for one only if it lies far outside the responses, since a reading time may be 999."""
    codes = _CODES.astype(np.result_type(values, np.float32))
    extremes = np.stack([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
    typical = None
    for side, target in np.argwhere(np.isin(extremes, codes)).tolist():
        code, own = extremes[side, target], values[:, target]
        others = _without(own, codes)
        count = int((own == code).sum())
        if _is_far(code, count, others) and (others == others.round()).all():
            # Whole numbers hit a code by chance, so what targets of a like size show to be possible counts too.
            if typical is None:
                typical = np.ma.median(np.ma.masked_invalid(np.abs(values)), axis=0).filled(0)
            others = _without(values[:, typical <= np.abs(others).max()], codes)
        if _is_far(code, count, others):
            shown = f"{code:.9g}" if float(code).is_integer() else str(code)
            raise InputError(
                f"{where(int(np.argmax(own == code)), target)} has {shown}, far from its other values: if that stands "
                f"for a missing value, {remedy.replace('CODE', shown)}"
            )


def _without(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Sorted."""
    return np.sort(values[~np.isnan(values) & ~np.isin(values, codes)])


def _is_far(code: float, count: int, others: np.ndarray) -> bool:
    if len(others) < _FEWEST_OTHERS:
        return False
    low, high = others[0], others[-1]
    gap, middle_half = max(low - code, code - high), others[3 * len(others) // 4] - others[len(others) // 4]
    # A heavy tail may reach far, but not to the same value again and again, nor across zero.
    again = count >= 3 and gap > 5 * middle_half > 0
    return gap > 2 * (high - low) or again or code < 0 <= low
