"""Praat's text formats."""

import pytest

from jaxalign import InputError
from jaxalign.io.word_times import read_word_times

LONG_FORM = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = -1
xmax = 2
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "words"
        xmin = -1
        xmax = 2
        intervals: size = 2
        intervals [1]:
            xmin = -1
            xmax = 5e-01
            text = "café! 3"
        intervals [2]:
            xmin = 0.5
            xmax = 2
            text = "a""b" """
CHRONOLOGICAL = """"Praat chronological TextGrid text file"
-1 2   ! Time domain.
1   ! Number of tiers.
"IntervalTier" "word" -1 2
! word:
1 -1 0.5 "café! 3"
1 0.5 2 "a""b" """


@pytest.mark.parametrize(
    ("text", "encoding"), [(LONG_FORM, "utf-16"), (CHRONOLOGICAL, "utf-8")], ids=["long", "by time"]
)
def test_textgrids(tmp_path, text, encoding):
    (path := tmp_path / "a.TextGrid").write_text(text.strip(), encoding)
    words, times = read_word_times(path)
    assert (words, times.tolist()) == (["café! 3", 'a"b'], [-0.25, 1.25])
    path.write_text(text[:-8], encoding)
    with pytest.raises(InputError, match="cut short"):
        read_word_times(path)
