import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from jaxalign.ecog import Protocol, Recording, Targets, decode, simulate_signal
from jaxalign.ecog.data.labels import word_types
from jaxalign.ecog.data.simulated import simulated_recording
from jaxalign.ecog.data.word_vectors import WordVectors
from jaxalign.ecog.decoding import folds, word_decoding
from jaxalign.ecog.decoding.folds import fold_words
from jaxalign.ecog.decoding.word_scores import class_examples
from jaxalign.ecog.encoding.electrode_selection import score_electrodes
from jaxalign.ecog.encoding.lagged_encoding import whole_design
from jaxalign.errors import InputError

RATE = 32


def story(words=400, units=60):
    random = np.random.default_rng(0)
    kinds, onsets = random.integers(8, size=words), 0.3 * np.arange(words) + 0.1
    vectors = random.normal(size=(8, units))[kinds] + 0.3 * random.normal(size=(words, units))
    return np.array(list("abcdefgh"))[kinds], onsets, vectors


def test_the_blocks_of_the_published_folds():
    fold = folds.split(np.arange(10.0), Protocol(published=True))
    assert [each.test.tolist() for each in fold] == [[8, 9], [6, 7], [4, 5], [2, 3], [0, 1]]
    assert [each.dev.tolist() for each in fold] == [[6, 7], [4, 5], [2, 3], [0, 1], [8, 9]]
    assert fold[1].train.tolist() == [0, 1, 2, 3, 8, 9]


@pytest.mark.parametrize(("lag", "shift"), [(0, 0), (250, 4), (-512, -8), (-100, -1), (62, 0)])
def test_windows_are_means_of_32_samples_around_the_lag(lag, shift):
    signal, onsets = np.random.default_rng(0).normal(size=(2, 5130)), np.array([1.03, 4.999])
    recording = Recording.from_arrays(signal, 512, ["a", "b"], onsets)
    starts = 32 * (np.floor(onsets * 512).astype(int) // 32 + shift - 5)
    expected = [signal[:, start : start + 320].reshape(2, 10, 32).mean(axis=2).T for start in starts]
    np.testing.assert_allclose(folds.bin_signal(recording, np.arange(2))[folds.window_bins(onsets, lag)], expected)


def test_words_whose_window_leaves_the_recording_are_dropped():
    words, onsets, vectors = story()
    recording = Recording.from_arrays(np.arange(120 * RATE)[None], RATE, words, onsets)
    folded = fold_words(recording, WordVectors("own", np.arange(400), vectors), words, Protocol(lags=(-500, 500)))
    assert (folded.usable[-500][0].train[0], folded.usable[-500][0].test[-1]) == (3, 399)
    assert (folded.usable[500][0].train[0], folded.usable[500][0].test[-1]) == (0, 397)


@pytest.mark.parametrize(("published", "fold", "lag"), [(False, 2, -2500), (False, 2, 2500), (True, 2, 0)])
def test_by_default_test_words_change_no_prototype_pca_scaling_or_electrode(published, fold, lag):
    words, onsets, vectors = story()
    signal = simulate_signal(onsets, vectors, RATE, 121, np.array([1, 0.3, 0]))
    protocol = Protocol(published=published, lags=(lag,), surrogates=8, top_electrodes=2)

    def learned(signal, vectors):
        recording, kind = (
            Recording.from_arrays(signal, RATE, words, onsets),
            WordVectors("own", np.arange(400), vectors),
        )
        folded = fold_words(recording, kind, words, protocol)
        design = whole_design(recording, kind) if published else folded.training_designs(recording)[fold]
        r, (table,) = score_electrodes(recording, [design], protocol, None, False)
        problem = folded.problems(lag, [folds.bin_signal(recording, np.arange(3))] * 5)[fold]
        seen = np.r_[problem.fold.train, problem.fold.dev]
        examples = np.concatenate(class_examples(problem.vectors, words, problem.fold, published)[1])
        return examples, problem.vectors[seen], problem.signal[seen], np.c_[r[0], table[["p", "selected"]]]

    before, test = learned(signal, vectors), np.arange(160, 240)
    reach = abs(lag) / 1000 + 0.375
    signal[:, int((onsets[test[0]] - reach) * RATE) : int((onsets[test[-1]] + reach) * RATE)] *= 50
    vectors[test] = 9 - vectors[test]
    assert [np.array_equal(*pair) for pair in zip(before, learned(signal, vectors), strict=True)] == [not published] * 4


def test_the_command_finds_the_planted_lag_and_resumes_lag_by_lag(command, tmp_path, monkeypatch):
    trained, train = [], word_decoding.train_ensembles
    monkeypatch.setattr(word_decoding, "train_ensembles", lambda *given: trained.append(1) or train(*given))
    recording = simulated_recording(words=400, strength=3)
    np.save(tmp_path / "signal.npy", np.concatenate([block for _, block in recording.blocks()])[:7].T)
    np.save(tmp_path / "vectors.npy", recording.planted["planted"])
    words = pd.DataFrame({"word": word_types(recording.transcript), "start": recording.transcript.onsets})
    words.to_csv(tmp_path / "words.csv", index=False)
    monkeypatch.chdir(tmp_path)
    flags = (
        "--recording=signal.npy --rate=128 --transcript=words.csv --vectors=vectors.npy --top_electrodes=7 --out=out"
    )
    flags = *flags.split(), "--networks=1", "--epochs=20"

    first = command("decode", *flags, "--lags=250")
    assert "training 5 networks on 7 electrodes takes" in first.stderr
    assert command("decode", *flags, "--lags=-1500,250", "--noprogress").returncode == 0 and len(trained) == 2
    early, planted = pd.read_csv("out/decoding_by_lag.csv").itertuples()
    assert early.auc_low < 0.5 < early.auc_high and planted.auc_low > 0.6 and f"{planted.auc:.3f}" in first.stdout
    assert (early.window_end_ms, planted.window_end_ms) == (-1187.5, 562.5)
    by_word = pd.read_csv("out/decoding_words.csv").query("lag_ms == 250").groupby("fold")
    assert planted.auc == pytest.approx(np.mean([np.average(own.auc, weights=own.test_words) for _, own in by_word]))
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"auc_by_lag.png", "auc_by_word.png"}


def test_a_lag_is_trained_again_when_anything_it_depends_on_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(word_decoding, "_train_and_score", lambda *_: {"draws": np.zeros(1)})
    words, onsets, vectors = story(units=5)
    signal, protocol = np.random.default_rng(0).normal(size=(1, 121 * RATE)), Protocol(lags=(0,))
    recording = Recording.from_arrays(signal, RATE, words, onsets)
    binned = folds.bin_signal(recording, np.arange(1))

    def stored(labels=words, vectors=vectors, binned=binned, **changes):
        changed = dataclasses.replace(protocol, **changes)
        folded = fold_words(recording, WordVectors("own", np.arange(400), vectors), labels, changed)
        word_decoding._decode_lag(folded, 0, [binned] * 5, changed, tmp_path / "resume", print)
        return len(list(tmp_path.glob("resume/*")))

    assert stored() == stored(lags=(0, 500)) == 1
    changes = {"labels": np.roll(words, 1), "vectors": -vectors, "binned": -binned, "vocabulary": ("a", "b", "c")}
    changes |= {"seed": 1, "networks": 2, "epochs": 3, "patience": 4, "published": True, "least_repeats": 25}
    assert [stored(**{name: value}) for name, value in changes.items()] == list(range(2, 12))


def test_a_recordings_own_labels_take_the_place_of_the_published_lemmas():
    words, onsets, _ = story()
    recording = Recording.from_arrays(np.arange(121 * RATE)[None], RATE, words, onsets, labels=["one class"] * 400)
    with pytest.raises(InputError, match="its test words have 1 "):
        decode(recording, Targets(arbitrary=True), "goldstein2022")


def test_on_noise_no_electrode_is_selected():
    words, onsets, vectors = story()
    recording = Recording.from_arrays(simulate_signal(onsets, vectors, RATE, 121, np.zeros(2)), RATE, words, onsets)
    with pytest.raises(InputError, match=r"no electrode was selected: none is significant.*top_electrodes=20"):
        decode(
            recording, Targets(vectors={"own": vectors}), "goldstein2022", labels="word", surrogates=100, progress=False
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"least_repeats": 100}, "too few repeated words"),
        ({"vocabulary": ["a", "zebra"]}, "have 1 in the vocabulary"),
        ({"lags": [0.25]}, "lags.0 must be a valid integer"),
        ({"lags": 250}, "lags must be a valid tuple"),
        ({"lags": []}, "lags"),
        ({"lags": [10_001]}, "less than or equal to 10000"),
        ({"fdr": np.nan}, "fdr must be"),
        ({"networks": 0}, "networks must be greater than or equal to 1"),
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"protocol": "goldstein"}, "did you mean 'goldstein2022'"),
        ({"labels": "column"}, "no labels of its own"),
        ({"targets": None}, "no word vectors"),
        ({"targets": Targets(vectors={"short": np.ones((3, 5))})}, "must be 400 words"),
        ({"targets": Targets(vectors={"none": np.full((400, 5), np.nan)})}, "no word has a vector"),
    ],
)
def test_bad_settings_are_refused_before_any_work(changes, message):
    words, onsets, _ = story()
    recording = Recording.from_arrays(np.arange(121 * RATE)[None], RATE, words, onsets)
    with pytest.raises(InputError, match=message):
        decode(recording, **{"targets": Targets(arbitrary=True)} | changes)


def test_a_protocol_takes_numpys_numbers_and_holds_pythons():
    given = Protocol(
        lags=np.array([250.0, -100, 250]), fdr=np.float32(0.5), seed=np.uint32(2**32 - 1), vocabulary={"A"}
    )
    held = json.loads(json.dumps(dataclasses.asdict(given)))
    assert [held[name] for name in ("lags", "fdr", "seed", "vocabulary")] == [[-100, 250], 0.5, 2**32 - 1, ["a"]]


def test_blocks_of_unequal_length_are_scikit_learns():
    expected = [test.tolist() for _, test in KFold(5).split(np.arange(13))]
    assert [each.test.tolist() for each in folds.split(np.arange(13.0), Protocol(published=True))] == expected[::-1]


def test_a_label_is_tested_from_exactly_least_repeats_training_words():
    labels, fold = np.array(list("aaabbcabcabc")), folds.Fold(np.arange(6), np.arange(6, 9), np.arange(9, 12))
    usable = folds.usable_rows(fold, np.zeros((12, 10), int), 1, labels, Protocol(least_repeats=2))
    assert (usable.dev.tolist(), usable.test.tolist()) == ([6, 7], [9, 10])
