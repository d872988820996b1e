import json

import numpy as np
import pytest

import jaxalign
from jaxalign.ecog import load_recording
from jaxalign.errors import InputError
from jaxalign.io.word_times import describe, read_word_times, read_words


def read(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_words(folder / name)


def textgrid(tiers):
    parts = [f'"ooTextFile" "TextGrid" 0 99 <exists> {len(tiers)}']
    for name, entries in tiers.items():
        parts.append(f'"IntervalTier" "{name}" 0 99 {len(entries)}')
        parts += [f'{start} {start + 0.5} "{text}"' for start, text in entries]
    return " ".join(parts)


@pytest.mark.parametrize("name", ["a.tsv", "a.TextGrid"])
def test_marks_are_dropped_and_counted_but_words_that_look_missing_stay(tmp_path, name):
    marks = ["n/a", "n/a", "[noise]", "{LG]", "spn", "SIL", "<s>", "<unk>"]
    entries = list(enumerate(["NA", *marks, "none", "null", "[t]he", "<3"]))
    table = "onset\tword\n" + "".join(f"{start}\t{text}\n" for start, text in entries)
    words = read(tmp_path, name, table if name == "a.tsv" else textgrid({"words": entries}))
    assert (words.texts, words.starts.tolist()) == (["NA", "none", "null", "[t]he", "<3"], [0, 9, 10, 11, 12])
    assert describe([words, words]) == (
        "Entries that are no words were dropped: 16 (4 n/a, 2 [noise], 2 {LG], 2 spn, 2 <unk>, ...).",
    )


def test_speakers_are_merged_and_capitals_lowered_but_a_copied_tier_is_refused(tmp_path):
    first, second = [(1, "SO"), (2, "<unk>"), (5, "WHY")], [(1.2, "YES"), (3, "sp"), (7, "NO")]
    words = read(tmp_path, "a.TextGrid", textgrid({"A - words": first, "A - phones": first, "B - words": second}))
    assert words.texts == ["so", "yes", "why", "no"]
    with pytest.raises(InputError, match="cover the same speech"):
        read(tmp_path, "a.TextGrid", textgrid({"words": first, "words corrected": first}))


def test_long_events_missing_durations_and_totals(tmp_path):
    words = read(tmp_path, "a.csv", "onset,duration,word\n0,60,n/a\n61,n/a,in\n62,1,all\n63,1,total\n,,Total\n")
    assert (words.texts, words.middles.tolist(), words.endless) == (["in", "all", "total"], [61, 62.5, 63.5], 1)
    assert read(tmp_path, "a.csv", "word,onset\nin,1\na,2\ntotal,4\n").texts == ["in", "a", "total"]


@pytest.mark.parametrize("seed", range(10))
def test_untimed_words_keep_their_places(tmp_path, seed):
    random = np.random.default_rng(seed)
    starts = np.cumsum(random.uniform(0.2, 1, 40))
    ends, timed = starts + random.uniform(0.1, 0.5, 40), random.random(40) > 0.25  # some overlap the next
    lines = [f"w{n},{starts[n]},{ends[n]}" if timed[n] else f"w{n},," for n in range(40)]
    words = read(tmp_path, "a.csv", "\n".join(["word,start,end", *lines]))
    assert (np.diff(words.middles) >= 0).all() and words.untimed == (~timed).sum()
    np.testing.assert_allclose(words.middles[timed], ((starts + ends) / 2)[timed])
    with pytest.raises(InputError, match="not in order"):
        read(tmp_path, "a.csv", "\n".join(["word,start,end", *random.permutation(lines)]))


def timed(*entries):
    return [dict(zip(("word", "start", "end"), entry, strict=False)) for entry in entries]


def test_whisper_s_pieces_are_joined(tmp_path):
    entries = timed((" A", 0, 1), (" well", 1, 2), ("-known", 2, 3), (" LG", 3, 4), (" [door", 4, 5), (" shuts]", 5, 6))
    words = read(tmp_path, "a.json", {"text": "", "segments": [{"words": entries}, {"text": "", "words": []}]})
    assert (words.texts, words.middles.tolist()) == (["A", "well-known", "LG"], [0.5, 2, 3.5])


def test_whisperx_s_untimed_words_stay_in_their_segments(tmp_path):
    first = {"start": 0, "end": 4, "words": timed(("In", 0, 1), ("1990",), ("we", 2, 3), ("had", 3, 4), ("2.",))}
    second = {"start": 20, "end": 22, "text": " 3 4", "words": []}
    words = read(tmp_path, "a.json", {"segments": [first, second], "word_segments": first["words"]})
    assert words.texts == ["In", "1990", "we", "had", "2.", "3", "4"]
    assert words.middles.tolist() == [0.5, 1.5, 2.5, 3.5, 4, 20, 22]
    assert read(tmp_path, "a.json", {"words": timed(("a", 0, 1), ("b", 1, 2))}).texts == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", {"segments": [{"start": 0, "end": 9, "text": " We left."}]}, "--word_timestamps"),
        ("a.json", "{", "is not JSON as Whisper"),
        ("a.json", [1, 2], "is not JSON as Whisper"),
        ("a.json", {"words": timed((7, 0, 1))}, "is not JSON as Whisper"),
        ("a.csv", "word,start\nsp,1\nn/a,2\n", "has no words"),
        ("a.csv", "word,start\na,1\nb,\nc,\n", "line 3: the word has no time, nor have most"),
        ("a.csv", "word,start,end\nsp,0,1\na,1000,1300\n", "line 3: the word lasts over 30 s"),
        ("a.TextGrid", textgrid({"words": []}), "has no words"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_stories_ecog_and_predictions_all_say_what_was_dropped(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("word,onset,kind\nwe,2,x\n<unk>,5,\nsaw,9,y\nit,15,x\n")
    note, random = "Entries that are no words were dropped: 1 (1 <unk>).", np.random.default_rng(0)
    np.save(tmp_path / "a.npy", random.normal(size=(10, 2)))
    np.save(tmp_path / "signal.npy", random.normal(size=(2, 1280)))
    (tmp_path / "runs.csv").write_text("words,responses\na.csv,a.npy\n")
    assert jaxalign.load_benchmark(tmp_path / "runs.csv", tr=2).notes == (note,)
    recording = load_recording(tmp_path / "signal.npy", rate=64, transcript=path, label_column="kind")
    assert note in recording.notes and recording.transcript.labels.tolist() == ["x", "y", "x"]
    assert read_word_times(path)[0] == ["we", "saw", "it"] and note in caplog.text
