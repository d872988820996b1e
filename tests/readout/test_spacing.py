import numpy as np
import pytest

from jaxalign.readout.spacing import is_spaced_word, spaces_after

# A bar is a join with no space. Spaces are joins too, and an underscore is a space inside a row.
WRITTEN = [
    "I do|n't know|, said the cook|'s son (|twice|)|.",
    "They|’re sure we|’ve won|; I|'M not|, and he could|n't|'ve|... Really|?!",
    'She said|, "|Go home|.|" Then "|why|?|" and "not now|" or "|never," he said|.',
    "He said “|it|’s ‘|fine|’|”|, and left [|sic|]|.",
    "The dogs|' bowls were '|odd|' and it was '|all|' of them|.",
    "``|No|,|'' he said|, don|'t|.",
    "It costs $|5|, or £|3.50|, or 4 € more|: 20|% less at 30|°C in room #|4|.",
    "It rose .5 points - 'twas odd & 'sudden' too. Get 'em goin' again in the '90s and '|now|'",
    "L'|homme qu’|elle aime n'|est pas d'|ici|, dit|-il|.",
    "Un po' alla volta nell'|acqua dell’|Arno|: «|ecco|»|.",
    "¿|Qué pasa|? ¡|Nada|!",
    "Er sagte „|nein|“ und »|doch|« dazu|.",
    "今天|我们|用|iPhone|拍|了|3|张|“|照片|”|。|好|！",
    "私|は|「|コーヒー|」|を|飲む|。",
    "ฉัน|กิน|ข้าว 2 จาน",
    "나는 학교 에 간다|. 大韓民國 만세",
    "The word 猫 means cat|.",
    "هل أنت بخير|؟ नमस्ते|।",
    "The_old_cook|'s_son|,_who_left_(|at_last|). It_was_late.",
]


@pytest.mark.parametrize("marked", WRITTEN)
def test_rows_are_joined_as_they_were_written(marked):
    rows = [row.replace("_", " ") for row in marked.replace("|", " ").split()]
    joins = [" " if space else "|" for space in spaces_after(rows)]
    assert "".join(row + join for row, join in zip(rows, joins, strict=True))[:-1] == marked.replace("_", " ")


@pytest.mark.parametrize("seed", range(5))
def test_later_rows_change_no_earlier_join(seed):
    rows = list(np.random.default_rng(seed).choice(" ".join(WRITTEN).replace("|", " ").split(), 60))
    whole = spaces_after(rows)
    for count in range(1, len(rows)):
        assert spaces_after(rows[:count])[:-1] == whole[: count - 1]


def test_only_a_word_of_a_spaced_script_takes_a_leading_space():
    assert all(map(is_spaced_word, ["dog", "Dog.", "ice-cream", "42", "학교", "'tis"]))
    assert not any(map(is_spaced_word, ["ice cream", "猫", "ข้าว", ",", "n't"]))
