"""Surprisal effects and minimal pairs as measures of an experiment."""

import shutil

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.datasets import grammar
from jaxalign.datasets.simulated import READING_SLOPE, simulate_reading
from jaxalign.experiments.config_files import load_experiment
from jaxalign.experiments.curves import summarise
from jaxalign.experiments.roster import make_roster
from jaxalign.experiments.run import run_experiment
from jaxalign.experiments.standing import Standing
from jaxalign.report.page import write_report
from jaxalign.scoring.statistics.estimates import Estimate
from tests.experiments import small

PAIRS = pd.DataFrame([(f"The {role} saw", f"The saw {role}") for role in grammar.ROLES], columns=["yes", "no"])


@pytest.fixture
def measures(tmp_path):
    PAIRS.to_csv(tmp_path / "mine.csv")
    pairs = f'{{ name = "order", input = "{tmp_path / "mine.csv"}", good_column = "yes", bad_column = "no" }}'
    return f'effects = ["simulated-reading"]\npairs = [{pairs}]\n'


def test_added_measures_alone_run_and_give_what_the_library_does(config, copy, tmp_path, measures, no_report):
    def done(text):
        return run_experiment(small.extend(config, tmp_path / "c.toml", text), copy, progress=False).done

    added = {"corpus", "simulated-reading, surprisal effect", "order, minimal pairs"}
    assert {step.split(": ")[-1] for step in done(measures)} == added
    assert done(measures) == []

    model, name = jaxalign.load_model(next(copy.glob("runs/gpt2-500-*"))), "mine 500 seed 0"
    effect = jaxalign.effects(model, "simulated-reading", cache=False, progress=False).to_frame().iloc[0]
    pairs = jaxalign.minimal_pairs(model, PAIRS, good_column="yes", bad_column="no").to_frame().iloc[0]
    points = pd.read_csv(copy / "curves.csv").query("experiment == 1 and words == 500").set_index("quantity")
    for table, quantity, direct in (("effects", "delta_ll", effect), ("pairs", "accuracy", pairs)):
        columns = [quantity, f"{quantity}_low", f"{quantity}_high"]
        stored = pd.read_csv(copy / f"{table}.csv").set_index("model").loc[name, columns]
        for figures in (stored, points.loc[quantity, ["value", "low", "high"]]):
            np.testing.assert_allclose(figures.astype(float), direct[columns].astype(float), atol=1e-5)
    answers = pd.read_csv(copy / "answers.csv")
    assert answers.groupby("protocol").size().tolist() == [2, 2, 2] and "incomplete" not in set(answers["verdict"])

    done("")
    assert not (copy / "effects.csv").exists() and not (copy / "pairs.csv").exists()
    (copy / "pairs.csv").write_text("my own pairs")
    with pytest.raises(jaxalign.InputError, match="is not from jaxalign"):
        done(measures)
    (copy / "pairs.csv").write_text("model,input,paradigm,accuracy")
    (copy / "pair_results").mkdir()
    with pytest.raises(jaxalign.InputError, match="is from jaxalign pairs"):
        done(measures)


def test_a_measure_added_to_finished_runs_is_tried_first(config, copy, tmp_path):
    (tmp_path / "long.csv").write_text(f"sentence_good,sentence_bad\nThe dog,{'dog ' * 20}\n")
    added = small.extend(config, tmp_path / "c.toml", f'pairs = ["{tmp_path / "long.csv"}"]')
    with pytest.raises(jaxalign.InputError, match="reads 1 to 15 tokens"):
        run_experiment(added, copy, progress=False)


def test_without_scores_and_with_masked_models_there_is_a_report(gpt2_folder, roberta_folder, tmp_path, measures):
    series = {"causal": gpt2_folder, "masked": roberta_folder}
    tables = [
        f"[checkpoints.{name}]\nuntrained = ['hf']\nmodels = [{{ model = '{folder}', words = 100 }}]\n"
        for name, folder in series.items()
    ]
    (tmp_path / "c.toml").write_text(measures + "".join(tables))
    outcome = run_experiment(tmp_path / "c.toml", tmp_path / "out", progress=False)
    assert not outcome.unfinished
    assert [question for question, _ in outcome.report.answers] == [
        "causal on simulated-reading, surprisal effect (words seen)",
        "causal on order, minimal pairs (words seen)",
        "masked on order, minimal pairs (words seen)",
    ]
    shutil.rmtree(tmp_path / "out" / "steps")
    page = write_report(tmp_path / "out").page.read_text(encoding="utf-8")
    assert 'id="curves-by-progress"' in page and "Accuracy: order" in page and "Experiment" not in page


def test_a_measure_that_peaks_early_is_answered_at_its_peak():
    noise = np.random.default_rng(0).normal(0, 0.001, (5, 1000))
    gains = dict(zip((0, 10, 100, 1000, 10_000), (0, 0.01, 0.05, 0.04, 0.03), strict=True))
    standings = {}
    for (words, gain), own in zip(gains.items(), noise, strict=True):
        estimate = Estimate(gain, gain + own)
        standings[str(words), "times", "effect"] = Standing(
            {"delta_ll": estimate}, {"surprisal": estimate}, "delta_ll", {}, Estimate.bounds
        )
    models = pd.DataFrame({"model": map(str, gains), "words": list(gains), "role": ["untrained", *["trained"] * 4]})
    _, answers = summarise(models.assign(series="mine", experiment=2, seed=0, initialisation="hf"), standings, 0.1)
    assert answers[["verdict", "words", "words_low", "words_high"]].values.tolist() == [["answered", 100, 100, 100]]


def test_the_grammars_own_surprisal_is_the_frequency_with_which_it_goes_on():
    random = np.random.default_rng(0)
    drawn = [grammar.passage(random, "baker", 1) for _ in range(20_000)]
    starts = pd.Series([" ".join(sentences[0].split()[2:4]) for sentences, _ in drawn])
    for sentences, kinds in drawn[:5]:
        share = (starts == " ".join(sentences[0].split()[2:4])).mean()
        assert 2 ** -sum(grammar.surprisal(sentences, kinds, "baker")[2:4]) == pytest.approx(share, rel=0.2)
    bits = grammar.surprisal(["The baker saw the dog.", "Feeding it, the baker saw the dog."], [1, 1], "baker")
    np.testing.assert_allclose(2 ** np.array(bits[:9]), [1, 20, 7 * 9 / 2, 1, 9 * 192 / 2, 3, 1, 1, 1])


def test_simulated_readers_slow_down_by_the_stated_slope():
    benchmark = simulate_reading()
    first = np.flatnonzero(benchmark.grouping("context")[1:] != benchmark.grouping("context")[:-1]) + 1
    times = np.log(benchmark.responses)
    assert (times[first + 1] - times[first]).mean() == pytest.approx(READING_SLOPE * np.log2(20), abs=0.04)


def test_the_series_of_pythia_and_of_a_babylm_submission(tmp_path, command):
    pythia = [place for place in make_roster(load_experiment("pythia")).places if place.role == "trained"]
    assert "EleutherAI/pythia-70m-seed2@step1000" in {place.model.name for place in pythia}
    assert len({place.seed for place in pythia}) == 3 and not any(each.model.name.endswith("step1") for each in pythia)

    (submission,) = load_experiment("babylm", ["me/mine"]).checkpoints.values()
    words = {each.model: each.words for each in submission.listed()}
    assert len(words) == 28 and words["me/mine@chck_9M"] == 9e6 and words["me/mine@chck_1000M"] == 1e9
    (local,) = load_experiment("babylm-small", [str(tmp_path)]).checkpoints.values()
    assert local.listed()[-1].model == str(tmp_path / "chck_100M")
    assert "give them as --checkpoints" in command("experiment", "--config=babylm", f"--out={tmp_path}").stderr
    assert (
        "one [checkpoints"
        in command("experiment", "--config=quickstart", "--checkpoints=a", f"--out={tmp_path}").stderr
    )
