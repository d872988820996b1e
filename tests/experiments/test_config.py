"""The named configs against the paper's settings, and bad configs."""

import pytest

from jaxalign.experiments.config_files import load_experiment
from jaxalign.experiments.roster import make_roster
from jaxalign.training.config import CONFIGS
from tests.experiments import small


@pytest.mark.parametrize("file", sorted((CONFIGS / "experiment").glob("*.toml")), ids=lambda file: file.stem)
def test_every_named_config_has_both_untrained_models_for_each_series(file):
    config = load_experiment(file.stem, ["me/mine"] if "babylm" in file.stem else [])
    untrained = [place.series for place in make_roster(config).places if place.role == "untrained"]
    assert untrained == [name for name in (*config.train, *config.checkpoints) for _ in range(2)]


def test_the_papers_models():
    paper = load_experiment("paper")
    roster = make_roster(paper)
    assert [each.name for each in paper.protocols] == ["hosseini2022", "grouped"]
    assert {run.words: run.config.batch for run in roster.runs} == {10**6: 128, 10**7: 128, 10**8: 192, 10**9: 256}
    sources = {model.source for model in roster.models}
    assert {f"stanford-crfm/caprica-gpt2-small-x81@checkpoint-{4 * 10**power}" for power in range(1, 6)} <= sources
    assert {"nyu-mll/roberta-base-100M-1", "openai-community/gpt2", "FacebookAI/roberta-base"} <= sources
    assert load_experiment("experiment2-2024").checkpoints["Stanford"].steps == [2 * 10**power for power in range(1, 6)]
    roberta = make_roster(load_experiment("experiment1-roberta")).runs
    assert [(run.config.family, run.config.depth) for run in roberta] == [
        ("roberta", depth) for depth in (6, 12, 12, 12)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("margins = 0.2", "did you mean 'margin'"),
        ("margin = 10", "margin must be less than 1"),
        ("train.mine.seed = [1]", "train.mine.seed: no such setting"),
        ("train.mine.seeds = [1, 1]", "1 is listed twice"),
        ("train.mine.settings.dept = 2", "did you mean 'depth'"),
        ("train.mine.settings.seed = 2", "give the series seeds"),
        ("train.mine.words = ['3k']", "unknown corpus size '3k'"),
        ("train.mine.milestones = ['1Mwords']", "but the run has 12 steps"),
        ("train.mine.milestones = [0]", "must come after step 0"),
        ("train.mine.by_size.2k.heads = 5", "mine 2k seed 0: a width of 16 cannot be split"),
        ("corpus.words = ['many']", "not a whole count"),
        ("corpus.sources = ['no-such-books']", "neither a file nor a folder"),
        ("corpus = {}", "training needs a [corpus]"),
        ("benchmarks = ['pereira']", "did you mean 'pereira2018'"),
        ("benchmarks = [{ table = 'a.csv', text_colum = 'x' }]", "did you mean 'text_column'"),
        ("protocols = [{ name = 'grouped', fold = 3 }]", "did you mean 'folds'"),
        ("benchmarks = ['simulated', 'Simulated']", "hold the same data"),
        ("benchmarks = [{ text_column = 'x' }]", "needs a name or a table"),
        ("perplexity.text = 'absent.txt'", "absent.txt"),
        ("initialisation.series = 'mien'", "unknown series"),
        ("checkpoints.theirs.steps = [1]", "give either models, or repositories"),
        ("train.mine.reference = '.'", "is not a model"),
        ("title = ", "is not TOML"),
    ],
)
def test_a_bad_config_gives_one_line_before_any_training(text, message, config, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bad = small.extend(config, tmp_path / "bad.toml", text)
    result = command("experiment", f"--config={bad}", f"--out={tmp_path / 'out'}", "--noprogress")
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "out" / "runs").exists()


def test_a_dry_run_names_the_text_that_is_missing(config, command, tmp_path):
    bad = small.extend(config, tmp_path / "bad.toml", "corpus.sources = ['no-such-books']")
    result = command("experiment", f"--config={bad}", f"--out={tmp_path / 'out'}", "--dry_run")
    assert result.returncode == 0 and "missing  the source no-such-books is neither" in result.stdout


def test_someone_elses_files_are_not_replaced(config, command, tmp_path):
    (tmp_path / "models.csv").write_text("mine")
    result = command("experiment", f"--config={config}", f"--out={tmp_path}")
    assert result.returncode == 2 and "choose another --out" in result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("models.csv", "mine")]
