import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxalign
from jaxalign.analyses.pairs import PairScores
from jaxalign.corpora.vocabulary import train_bpe
from jaxalign.datasets import grammar
from jaxalign.datasets.pairs import load_pairs
from jaxalign.files import digest
from jaxalign.models.flax_model import FlaxModel
from jaxalign.scoring.statistics.accuracy import mean_accuracy, overall_interval

PAIRS = pd.DataFrame(
    {
        "UID": ["agreement", "agreement", "agreement", "order"],
        "sentence_good": ["The boats turn.", "She sleeps.", "It is calm.", "He lit the lamp."],
        "sentence_bad": ["The boats turns.", "She sleep.", "It is calm.", "He the lamp lit."],
    }
)


def scores_of(right, paradigms):
    blank, record = [""] * len(right), {"simulated": True}
    log_probabilities = np.stack([np.asarray(right) - 10.5, np.full(len(right), -10.0)])
    return PairScores("m", "i", list(paradigms), blank, blank, blank, log_probabilities, record)


def test_the_overall_score_is_the_mean_over_paradigms_with_ties_as_half():
    rows = scores_of([1, 1, 0.5, 0, 1, 1, 0], "aaaaaab").to_frame().set_index("paradigm")
    assert rows["accuracy"].to_dict() == {"all": 0.375, "a": 0.75, "b": 0}
    assert rows["ties"].tolist() == [1, 1, 0]


def test_intervals_are_wilsons_for_a_paradigm_and_students_over_paradigms():
    counts = [30, 38, 45, 22, 41, 35, 28, 50]
    rows = scores_of(np.concatenate([np.arange(50) < count for count in counts]), np.repeat(list("abcdefgh"), 50))
    _, *each = rows.to_frame()[["accuracy_low", "accuracy_high"]].to_numpy()
    wilson = [scipy.stats.binomtest(count, 50).proportion_ci(method="wilson") for count in counts]
    np.testing.assert_allclose(each, wilson, atol=1e-9)
    student = scipy.stats.ttest_1samp(np.divide(counts, 50), 0).confidence_interval()
    np.testing.assert_allclose(rows.estimate().bounds(), student, atol=0.01)  # the draws' own noise


@pytest.mark.parametrize("paradigms", ["a" * 20, "ab" * 10])
def test_a_perfect_score_keeps_an_interval(paradigms):
    overall = scores_of(np.ones(20), paradigms).to_frame().iloc[0]
    wilson = scipy.stats.binomtest(20, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose([overall.accuracy_low, overall.accuracy_high], wilson)


@pytest.mark.parametrize(("paradigms", "pairs", "concentration"), [(4, 100, 5), (20, 20, 5), (1, 60, 1e6)])
def test_intervals_cover_the_truth_and_a_difference_of_nothing(paradigms, pairs, concentration):
    random, codes, covered = np.random.default_rng(0), np.repeat(np.arange(paradigms), pairs), []
    for _ in range(100):
        truths = random.beta(0.7 * concentration, 0.3 * concentration, paradigms)[codes]
        one, other = (mean_accuracy(1.0 * (random.random(len(codes)) < truths), codes) for _ in range(2))
        (low, high), (least, most) = overall_interval(one, np.bincount(codes)), (one - other).bounds()
        covered.append([low <= 0.7 <= high, least <= 0 <= most])
    assert np.mean(covered, axis=0).min() >= 0.89


@pytest.mark.parametrize("paradigms", ["a" * 200, "abcd" * 50])
def test_draws_pair_across_models(paradigms):
    random = np.random.default_rng(0)
    right = random.random(200) < np.tile([0.3, 0.6, 0.8, 0.9], 50)
    one, other = (scores_of(each, paradigms).estimate() for each in (right, right ^ (np.arange(200) == 0)))
    assert np.ptp((one - other).bounds()) < np.ptp(one.bounds()) / 4


def test_a_collapsed_model_scores_a_half(gpt2_folder):
    """It ignores the context, so sentences with the same words differ only in the order of their sums."""
    model = jaxalign.load_model(gpt2_folder)
    head = model.params["head"]["norm"] | {"scale": np.full(24, 1e-7, np.float32)}
    collapsed = dataclasses.replace(model, params=model.params | {"head": {"norm": head}})
    random, words = np.random.default_rng(0), ["boats", "keeper", "lamp", "storm", "tea"]
    good, bad = ([" ".join(["The", *random.permutation(words)]) for _ in range(20)] for _ in range(2))
    scores = jaxalign.minimal_pairs(collapsed, pd.DataFrame({"a": good, "b": bad}), good_column="a", bad_column="b")
    assert np.ptp(scores.log_probabilities, axis=0).any() and scores.estimate().value == 0.5


def test_every_form_of_input_gives_the_same_pairs(tmp_path):
    (tmp_path / "folder").mkdir()
    for name, rows in PAIRS.groupby("UID"):
        rows.drop(columns="UID").to_json(tmp_path / "folder" / f"{name}.jsonl", orient="records", lines=True)
    (tmp_path / "folder" / "._order.jsonl").write_bytes(b"\0")
    lines = [json.dumps(row | {"tags": [1]}) for row in PAIRS.to_dict("records")]
    (tmp_path / "one.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines), encoding="utf-8")
    own = PAIRS.set_axis(["Rule", "Yes", "No"], axis=1).to_csv(sep=";", index=False)
    (tmp_path / "own.csv").write_text(f"My pairs\n{own}")
    loaded = [load_pairs(tmp_path / name) for name in ("folder", "one.jsonl")]
    loaded.append(load_pairs(tmp_path / "own.csv", good_column="yes", bad_column="no", paradigm_column="rule"))
    assert {each.fingerprint for each in loaded} == {load_pairs(PAIRS).fingerprint}
    assert loaded[0].bad == PAIRS["sentence_bad"].tolist()


def test_the_grammars_pairs_fit_sixteen_tokens_and_leave_its_text_alone():
    tokenizer, pairs = train_bpe(grammar.documents(50_000, seed=1), 2000), load_pairs("grammar")
    assert max(len(tokenizer.encode(sentence)) for sentence in pairs.sentences) < 16
    assert len(set(pairs.paradigms)) == 4 and all(map(str.__ne__, pairs.good, pairs.bad))
    assert digest(grammar.documents(300, seed=1))[:12] == "53850b26bec6"


def test_a_folder_gathers_results_and_tells_namesakes_apart(command, gpt2_folder, roberta_folder, tmp_path):
    table, model, out = tmp_path / "pairs.tsv", tmp_path / "model", tmp_path / "out"
    flags = f"--input={table}", f"--out={out}"
    PAIRS.to_csv(table, sep="\t")
    shutil.copytree(gpt2_folder, model)
    assert "1 tie(s) count half" in command("pairs", f"--model={model},{roberta_folder}", *flags).stdout
    first = pd.read_csv(out / "pair_scores.csv").query("model == @model.as_posix()")
    expected = jaxalign.minimal_pairs(model, PAIRS).log_probabilities
    np.testing.assert_allclose(first[["log_p_good", "log_p_bad"]].T, expected, atol=1e-4)

    shutil.rmtree(model)
    shutil.copytree(roberta_folder, model)
    PAIRS[:2].to_csv(table, sep="\t")
    for _ in range(2):
        assert command("pairs", f"--model={model}", *flags).returncode == 0
    overall = pd.read_csv(out / "pairs.csv").query("paradigm == 'all'")
    assert sorted(overall["pairs"]) == [2, 4, 4]
    assert (overall["model"].nunique(), overall["input"].nunique()) == (3, 2)


GOOD_LINE = '{"sentence_good": "It is.", "sentence_bad": "It are."}\n'


@pytest.mark.parametrize(
    ("name", "content", "flag", "message"),
    [
        ("a.jsonl", GOOD_LINE + "{oops\n", "", "line 2 is not one JSON object"),
        ("a.jsonl", GOOD_LINE + '\n{"sentence_good": "It is."}', "", "line 3: column 'sentence_bad' is empty"),
        ("a.jsonl", "", "", "is empty"),
        ("a.jsonl", GOOD_LINE, "--input=blmp", "the built-in pairs are blimp and grammar"),
        ("a.jsonl", GOOD_LINE, "--model={model},{folder}", "is not a model"),
        ("a.jsonl", GOOD_LINE, "--bad_column=sentence_good", "cannot both be"),
        ("a.jsonl", GOOD_LINE.replace("are", "are " * 40), "", "reads 1 to 31 tokens"),
        ("a.csv", "good,bad\nIt is.,It are.\n", "", "unknown column 'sentence_good'"),
        ("a.csv", "UID,sentence_good,sentence_bad\nall,a,b\nx,a,b\n", "", "a paradigm called 'all'"),
        ("a.csv", "sentence_good,sentence_bad\nIt is.,*It are.\n", "", "line 2: '*It are.' starts with a mark"),
        ("pairs.csv", "sentence_good,sentence_bad\na,b\n", "", "would be replaced"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_runs(
    name, content, flag, message, command, gpt2_folder, tmp_path, monkeypatch
):
    monkeypatch.delattr(FlaxModel, "log_probabilities")
    (tmp_path / name).write_text(content)
    flags = [f"--model={gpt2_folder}", f"--input={tmp_path / name}", f"--out={tmp_path}"]
    failed = command("pairs", *flags, *flag.format(model=gpt2_folder, folder=tmp_path).split())
    assert failed.returncode == 2 and message in failed.stderr and failed.stderr.count("\n") == 1
    assert (tmp_path / name).read_text() == content
