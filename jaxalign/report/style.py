"""Amounts of words, as the figures and sentences give them."""


def amount(words: float) -> str:
    """Three figures at most: 10.2k, 100M."""
    rounded = float(f"{words:.3g}")
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:g}"
