"""Where a writer puts spaces between rows that are words, punctuation or clitics.

Each join is decided from the rows up to it, so that later rows never change how an earlier one is read.
"""

import re
import unicodedata
from collections.abc import Sequence

# "written" reads a group's rows as running text, and "space" with a space between all of them. The others reproduce
# published protocols: "separate" tokenises each row by itself, so that it starts with no space; "brainscore" keeps
# trailing spaces and closes up punctuation.
JOININGS = ("written", "space", "separate", "brainscore")

# Han, kana and bopomofo, with their punctuation and full-width forms. Hangul is written with spaces.
_CHINESE_OR_JAPANESE = re.compile(
    "[\u2e80-\u2fdf\u3001-\u312f\u31a0-\u31ff\u3400-\u9fff\uf900-\ufaff\ufe30-\ufe4f\uff01-\uff9f\U00020000-\U000323af]"
)
# Thai, Lao, Tibetan, Myanmar and Khmer, which do have spaces around numbers and foreign words.
_SOUTHEAST_ASIAN = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
# These marks have their space built in.
_FULL_WIDTH_STOPS = "\u3001\u3002\uff01\uff0c\uff0e\uff1a\uff1b\uff1f"
# The escapes are Arabic and Urdu marks, the dandas, and the Armenian and Ethiopic full stops.
_STOPS = ".,;:!?…%‰\u060c\u061b\u061f\u066a\u06d4\u0964\u0965\u0589\u1362" + _FULL_WIDTH_STOPS
_APOSTROPHES = "'\u2019"
# Each mark that can open a quotation, and those that then close it. Languages use the same marks both ways round.
_QUOTES = {
    '"': '"”',
    "'": _APOSTROPHES,
    "`": "'`",
    "“": '”"',
    "„": '“”"',
    "«": "»",
    "»": "«",
    "\u2018": _APOSTROPHES,
    "\u201a": "\u2018\u2019",
    "\u2039": "\u203a",
    "\u203a": "\u2039",
}
# These patterns see lower case and straight apostrophes.
_CLITIC = re.compile(
    r"((n't|'(s|re|ve|ll|d|m))+|-(t-)?(je|tu|ils?|elles?|on|nous|vous|moi|toi|lui|leur|les?|la|y|en|ce|ci|là))\W*"
)
_ELIDED = re.compile(
    r"\W*([cdjlmnstv]|(jus|lors|puis|quoi|quel|pres)?qu|aujourd|(d[ae]|ne|su|co|a|que|be)ll|(ness|ciasc|qualc)?un"
    r"|quest|quant|sant|senz|tutt|mezz|anch|com|cos|dov)'"
)
_VOWEL = re.compile(r"[aeiouyhœæ\d]")
_UNIT = re.compile(r"(°[cf]?|¢)\W*")
_NO_PLURALS = frozenset({"as", "is", "was", "has", "his", "its", "this", "us", "does", "says", "means", "reads"})


def choose_joining(joining: str | None, bos: bool) -> str:
    """Turning the start token off asks for the bare reading, in which nothing is made of the rows."""
    if joining is not None:
        return joining
    return "written" if bos else "space"


def tidy(texts: Sequence[str], joining: str | None) -> list[str]:
    """Single spaces within each row, unless a published tokenisation takes the rows as they are."""
    return list(texts) if joining in ("separate", "brainscore") else [" ".join(text.split()) for text in texts]


def spaces_after(rows: Sequence[str]) -> list[bool]:
    """Whether a space follows each row. The last is taken to be followed by more text in its own script."""
    spaces: list[bool] = []
    quotations: list[str] = []  # the marks that are still open
    lead = 0  # of words in Chinese or Japanese over other words
    before, opened = "", False
    for row in rows:
        for index, word in enumerate(row.split()):
            quoted = bool(quotations) and quotations[-1] in "'`\u2018"
            sides = _sides(word, before, quotations)
            if any(map(str.isalpha, word)):
                lead += 1 if _CHINESE_OR_JAPANESE.search(word) else -1
            if before and not index:
                closes = set(sides) == {"closing"}
                spaces.append(not (opened or closes or _leans(before, word) or _unspaced(before, word, lead >= 0)))
            opened = sides[-1] == "opening"
            # An apostrophe that has closed a quotation elides nothing.
            before = f'{word[:-1]}"' if quoted and sides[-1] == "closing" and _ELIDED.fullmatch(_plain(word)) else word
    return [*spaces, not _unspaced(before, before[-1], lead >= 0)]


def is_spaced_word(text: str) -> bool:
    """Whether it is one word, of a kind that follows a space in running text."""
    unspaced = _CHINESE_OR_JAPANESE.match(text) or _SOUTHEAST_ASIAN.match(text)
    return len(text.split()) == 1 and not unspaced and spaces_after(["a", text])[0]


def _plain(word: str) -> str:
    return word.lower().replace("\u2019", "'")


def _sides(word: str, before: str, quotations: list[str]) -> list[str]:
    """For each character: "opening", "closing" or "neither". Keeps `quotations` up to date."""
    if word.isalnum():
        return ["neither"]
    # The Penn Treebank's quotation marks, and a clitic's apostrophe, which is none.
    word = word.replace("``", "“").replace("''", "”")
    if _CLITIC.fullmatch(_plain(word)):
        word = re.sub(rf"[{_APOSTROPHES}](?=\w)", "", word)
    letters = [index for index, character in enumerate(word) if character.isalnum()]
    sides: list[str] = []
    for index, mark in enumerate(word):
        leading, trailing = bool(letters) and index < letters[0], bool(letters) and index > letters[-1]
        inside = bool(letters) and not (leading or trailing)
        category = unicodedata.category(mark)
        if inside and mark in _APOSTROPHES:
            side = "neither"
        elif quotations and mark in _QUOTES[quotations[-1]] and not leading:
            quotations.pop()
            side = "closing"
        elif mark in _QUOTES and (trailing or sides[-1:] == ["closing"] or _is_possessive(word, before)):
            side = "closing"
        elif mark in _QUOTES:
            if not re.match(r"'(\d|(em|tis|twas|til|cause|n)\b)", _plain(word[index:])):
                quotations.append(mark)
            side = "opening"
        elif category == "Ps" or mark in "¿¡":
            side = "opening"
        else:
            side = "closing" if category in ("Pe", "Pf") or mark in _STOPS else "neither"
        sides.append(side)
    return sides


def _is_possessive(word: str, before: str) -> bool:
    return word == "'" and before.lower().endswith("s") and before.lower() not in _NO_PLURALS


def _leans(before: str, word: str) -> bool:
    """Whether one of the two is a clitic or a sign that is written against the other."""
    before, word = _plain(before), _plain(word)
    if _CLITIC.fullmatch(word):
        return before[-1].isalnum() or before[-1] in ".)"
    if re.fullmatch(r"'t\W*", word):
        return before.endswith("n")
    if before[-1] == "#" or unicodedata.category(before[-1]) == "Sc":
        return bool(re.match(r"\.?\d", word)) and not any(map(str.isdigit, before))
    if _UNIT.fullmatch(word):
        return before[-1].isdigit()
    return bool(_ELIDED.fullmatch(before) and _VOWEL.match(unicodedata.normalize("NFD", word)))


def _unspaced(before: str, word: str, chinese_or_japanese: bool) -> bool:
    """Whether the script has no space here. A foreign word is spaced as the text around it is."""
    pair = before[-1] + word[0]
    needed = 1 if chinese_or_japanese else 2
    return (
        before[-1] in _FULL_WIDTH_STOPS
        or len(_CHINESE_OR_JAPANESE.findall(pair)) >= needed
        or len(_SOUTHEAST_ASIAN.findall(pair)) == 2
    )
