"""Surprisal effects, against statsmodels and simulations with a known truth."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.analyses.effects import Effects, prepare_effects
from jaxalign.models.folders import save_model
from jaxalign.scoring.statistics.estimates import Estimate
from perf.effects import Study, by_statsmodels, coverage, fit
from tests.datasets import assemblies

COLUMNS = {"text_column": "word", "context_column": "sentence", "order_column": "place", "subject_column": "subject"}
WORDS, SUBJECTS = 180, 4


@pytest.fixture(scope="module")
def study(gpt2_folder):
    """Each word's surprisal, and simulated trials: a response `n400`, and times that the previous word slows."""
    random, places = np.random.default_rng(0), np.arange(WORDS)
    text = pd.DataFrame({"word": random.choice(assemblies.WORDS, WORDS), "sentence": places // 6, "place": places % 6})
    text["bits"] = jaxalign.surprisal(gpt2_folder, text["word"], text["sentence"], progress=False).astype(float)
    text["before"], text["item"] = text.groupby("sentence")["bits"].shift(), places + 1
    trials = text.merge(pd.DataFrame({"subject": range(SUBJECTS)}), how="cross")
    count = len(trials)
    trials["voltage"], trials["kind"] = random.normal(size=count), random.choice(["a", "b", "c"], count)
    trials["n400"] = trials["subject"] + trials["voltage"] - 0.3 * trials["bits"] + random.normal(size=count)
    times = 200 * np.exp(0.01 * trials["before"].fillna(0) + 0.1 * random.normal(size=count))
    trials["rt"], trials["bad"] = times.round().mask(random.random(count) < 0.55, 0), random.random(count) < 0.1
    return text["bits"].to_numpy(), trials


def load(trials, **options):
    return jaxalign.load_benchmark(trials, **COLUMNS | {"response_columns": "n400"} | options)


def assert_agrees(result, trials, covariates, lags):
    """The expected values come from the user's own table. Only the folds are taken from the result."""
    folds = result.trial_frame().drop_duplicates("item").set_index("item")["fold"]
    trials = trials.assign(fold=trials["item"].map(folds), group=trials["sentence"])
    assert result.sizes[0, 0] == len(trials) and trials.groupby("sentence")["fold"].nunique().max() == 1
    slopes, errors, gain = by_statsmodels(trials, covariates, lags)
    np.testing.assert_allclose(np.hstack([result.slopes[0], result.errors[0]]), np.hstack([slopes, errors]), rtol=1e-6)
    assert result.delta_ll[0] == pytest.approx(gain, abs=1e-8)


@pytest.mark.parametrize("subjects", [SUBJECTS, 1])
def test_slopes_errors_and_gain_are_those_of_statsmodels(study, subjects):
    bits, trials = study[0], study[1][study[1]["subject"] < subjects]
    (result,) = fit(load(trials, covariates="voltage,kind,place", exclude="bad"), bits)
    assert_agrees(result, trials[~trials["bad"]].assign(y=trials["n400"]), ["voltage", "kind", "place"], ["bits"])


def test_times_are_logged_without_the_skipped_words_which_still_spill_over(study, gpt2_folder):
    trials = study[1]
    benchmark = load(trials, response_columns="rt", reading_times=True, covariates="voltage", spillover=1)
    result = jaxalign.effects(gpt2_folder, benchmark, progress=False)
    read = trials[(trials["rt"] > 0) & (trials["place"] > 0)]
    assert_agrees(result, read.assign(y=np.log(read["rt"])), ["voltage"], ["bits", "before"])
    row = result.to_frame().iloc[0]
    assert row["unit"] == "log ms per bit" and row["slope_1_low"] < 0.01 < row["slope_1_high"]


@pytest.mark.filterwarnings("ignore:The design matrix is rank")  # each text is one sentence, so two places coincide
def test_the_table_of_trials_gives_the_same_fit_with_the_built_in_covariates(study):
    (result,) = fit(
        load(study[1].assign(length=study[1]["voltage"]), covariates="default,length", spillover=2), study[0]
    )
    trials = result.trial_frame()
    assert (trials["length"] == trials["word"].str.len()).all()
    covariates = [name for name in result.record["covariates"] if name != "length"] + ["length", "own_length"]
    slopes, _, _ = by_statsmodels(
        trials.assign(fold=trials["fold"] % 2), covariates, ["surprisal", "surprisal_1", "surprisal_2"]
    )
    np.testing.assert_allclose(result.slopes[0], slopes, rtol=1e-6)


def test_intervals_hold_the_truth_with_crossed_subjects_and_items():
    """Of 100 studies, 89 is the least that a 95% interval gives 99 times in 100."""
    for held, width, _ in coverage(Study(subjects=12, sentences=25, slope=0.08, of_slopes=0.04), 100).values():
        assert held >= 0.89 and width < 1.7


def test_the_shape_shows_a_bend():
    bits, benchmark = Study(slope=0, of_slopes=0, of_items=0).simulate(np.random.default_rng(0))
    truth = np.maximum(bits - 12, 0) / 4
    (result,) = fit(dataclasses.replace(benchmark, responses=benchmark.responses + truth[:, None]), bits)
    expected = pd.Series(truth - truth.mean()).groupby(pd.qcut(bits, 10)).mean()
    np.testing.assert_allclose(result.shape_frame()["effect"], expected, atol=0.12)


def test_a_surprisal_that_adds_nothing_has_no_slope_and_no_gain(study):
    bits, trials = study
    for result in fit(load(trials, covariates="bits"), bits, np.full(WORDS, 8.1)):
        row = result.to_frame().iloc[0]
        assert np.isnan(row["slope"]) and row["delta_ll_low"] == row["delta_ll"] == row["delta_ll_high"] == 0


def test_draws_pair_across_models_and_survive_saving(study, tmp_path):
    bits, benchmark = study[0], load(study[1], response_columns="n400,voltage", covariates="kind")
    first, rescaled = fit(benchmark, bits, 2 * bits + 1)
    first.save(tmp_path / "first.npz")
    loaded = Effects.load(tmp_path / "first.npz")
    pd.testing.assert_frame_equal(loaded.to_frame(), first.to_frame())
    assert loaded.responses == ["n400", "voltage"]
    seeds = Estimate.over_seeds([loaded.estimate("n400"), rescaled.estimate("n400")])
    np.testing.assert_allclose((seeds - first.estimate("n400")).bounds(), 0, atol=1e-9)


def test_readers_of_one_story_each_are_tested_on_its_sentences(study):
    trials = study[1][study[1]["item"].sub(1) // 90 == study[1]["subject"] % 2]
    trials = trials.assign(
        story=trials["subject"] % 2, word=trials["word"].str.title() + np.where(trials["place"] == 5, ".", "")
    )
    options = {"context_column": "story", "order_column": "item", "covariates": "voltage"}
    (result,) = fit(load(trials, **options), study[0])
    assert_agrees(result, trials.assign(y=trials["n400"]), ["voltage"], ["bits"])


def test_the_readers_of_a_named_benchmark_are_one_response(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXALIGN_DATA", str(tmp_path))
    assemblies.install("futrell2018", assemblies.futrell(), tmp_path, monkeypatch)
    usual, changed = (
        prepare_effects(jaxalign.load_benchmark("futrell2018", **options))
        for options in ({}, {"covariates": "default", "spillover": 0})
    )
    assert list(usual.responses) == ["reading time"] and usual.fingerprint != changed.fingerprint
    assert "length_2" in usual.covariates and "length_1" not in changed.covariates


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context_column": None, "order_column": "item"}, "give --context_column"),
        ({"response_columns": "rt"}, "if they are skipped words"),
        ({"covariates": "copy"}, "its covariates explain all of it"),
        ({"spillover": 6}, "no trials to fit.*fewer than 6 before"),
        ({"fold_column": "half"}, "2 fold groups"),
        ({"subject_column": "reader", "fold_column": "sentence", "covariates": "voltage"}, "within one fold"),
    ],
)
def test_refusals(study, options, message):
    trials = study[1].assign(copy=3 * study[1]["n400"] + 1, half=study[1]["sentence"] % 2)
    with pytest.raises(jaxalign.InputError, match=message):
        prepare_effects(load(trials.assign(reader=trials["sentence"] * 10 + trials["subject"]), **options))


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        ("item != 10", "text 1 of DataFrame has no word 4, before"),
        ("place > 1", "text 0 of DataFrame has no word 1, before"),
        ("place in (2, 3, 6)", "has no word 1"),
        ("place == 4", "is a single word"),
    ],
)
def test_a_table_from_which_words_were_filtered_needs_the_full_text(study, kept, message):
    trials = study[1].assign(place=study[1]["place"] + 1)
    with pytest.raises(jaxalign.InputError, match=f"{message}.*--exclude.*--stimuli"):
        prepare_effects(load(trials.query(kept), covariates="voltage"))
    joined = {"stimuli": trials.drop_duplicates("item"), "key_columns": "item"}
    design = prepare_effects(load(trials.query(kept), covariates="voltage", **joined))
    assert len(design.benchmark.stimuli) == WORDS


@pytest.mark.parametrize("order", ["item", "100 * sentence + place", "10 * item", "item + place / 10"])
@pytest.mark.parametrize("context", ["sentence", "sentence // 3"])
def test_other_ways_to_number_a_whole_text_are_not_gaps(study, order, context):
    trials = study[1].assign(place=study[1].eval(order), sentence=study[1].eval(context))
    assert len(prepare_effects(load(trials, covariates="voltage")).benchmark.stimuli) == WORDS


def test_the_table_of_trials_can_be_joined_to_the_users_and_keeps_every_covariate(study):
    (result,) = fit(load(study[1].assign(model=study[1]["voltage"]), covariates="model", exclude="bad"), study[0])
    trials = result.trial_frame().astype({"subject": int, "context": int}).rename(columns={"context": "sentence"})
    joined = trials.assign(place=trials["word_number"] - 1).merge(study[1], on=["subject", "sentence", "place"])
    assert len(joined) == len(trials)
    np.testing.assert_allclose(joined[["y", "own_model"]], joined[["n400", "voltage"]], rtol=1e-6)


def flags(folder, trials):
    trials.to_csv(folder / "my.csv", index=False)
    columns = COLUMNS | {"benchmark": folder / "my.csv", "response_columns": "n400", "out": folder / "out"}
    return ["effects", *(f"--{name}={value}" for name, value in columns.items())]


def test_later_runs_join_the_folder_and_only_like_is_compared(study, gpt2_folder, command, tmp_path):
    line, untrained = flags(tmp_path, study[1]), f"untrained-hf:{gpt2_folder}"
    assert command(*line, f"--model={gpt2_folder}", "--covariates=voltage").returncode == 0
    assert command(*line, f"--model={gpt2_folder}", "--covariates=kind", "--notrials").returncode == 0
    assert "Paired differences" in command(*line, f"--model={untrained},{gpt2_folder}", "--covariates=voltage").stdout
    table, differences = (pd.read_csv(tmp_path / "out" / name) for name in ("effects.csv", "differences.csv"))
    assert (
        table["covariates"].tolist() == ["kind=b + kind=c", "voltage", "voltage"] and table["benchmark"].nunique() == 2
    )
    assert differences["difference"].tolist() == pytest.approx([table["delta_ll"][2] - table["delta_ll"][1]], abs=1e-6)
    assert len(pd.read_csv(tmp_path / "out" / table["trials"][1])) == len(study[1])
    assert (tmp_path / "out" / "shape.png").exists()


def test_the_command_refuses_masked_models_and_the_files_of_others(
    study, gpt2_folder, roberta_folder, command, tmp_path
):
    line = [*flags(tmp_path, study[1]), f"--model={gpt2_folder},{roberta_folder}", "--covariates=voltage"]
    done = command(*line)
    assert done.returncode == 2 and "is a masked one" in done.stderr and not (tmp_path / "out" / "effects.csv").exists()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "effects.csv").write_text("mine")
    assert "would be replaced" in command(*line, f"--out={tmp_path / 'mine'}").stderr


@pytest.mark.parametrize("name", ["effects", "pairs"])
def test_a_later_model_without_its_output_layer_is_refused_before_any_runs(name, study, gpt2_folder, command, tmp_path):
    model, out = jaxalign.load_model(gpt2_folder), tmp_path / "out"
    headless = dataclasses.replace(model, architecture=dataclasses.replace(model.architecture, predicts=False))
    save_model(headless, tmp_path / "headless")
    (tmp_path / "mine.csv").write_text("sentence_good,sentence_bad\nIt is.,It are.\n")
    line = (
        flags(tmp_path, study[1]) if name == "effects" else [name, f"--input={tmp_path / 'mine.csv'}", f"--out={out}"]
    )
    done = command(*line, f"--model={gpt2_folder},{tmp_path / 'headless'}")
    assert done.returncode == 2 and "without its output layer" in done.stderr and not out.exists()


def test_sentences_are_refused_before_jax_is_imported():
    code = "import sys; from jaxalign.cli.main import main; print(main(sys.argv[1:]), 'jax' in sys.modules)"
    line = [sys.executable, "-c", code, "effects", "--model=absent", "--benchmark=simulated", "--out=unused"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.stdout == "2 False\n" and "needs a response to each word" in done.stderr
