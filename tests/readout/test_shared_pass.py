"""Features and surprisal from one pass, and reading out in bfloat16."""

import dataclasses

import numpy as np
import pytest

import jaxalign
from jaxalign import InputError
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.torch_model import load_torch_model
from jaxalign.models.weight_files import weight_files
from jaxalign.scoring import features
from jaxalign.scoring.design import prepare
from tests import tiny

WORDS = tiny.TEXT.split()
# A long text, a short one twice, one that begins another, a lone word, and a token that runs over two rows.
PASSAGES = [WORDS, WORDS[:6], WORDS[:6], WORDS[:4], ["storm"], ["the", "boat", "'s", "(", "lamp", ")", "."]]
ROWS = [word for words in PASSAGES for word in words]
GROUPS = np.repeat(range(len(PASSAGES)), [len(words) for words in PASSAGES])


@pytest.fixture(scope="module")
def model(gpt2_folder):
    return jaxalign.load_model(gpt2_folder)


@pytest.fixture
def tokens_run(monkeypatch):
    """The number of tokens in each batch that a model runs."""
    counts, layers = [], FlaxModel._layers

    def counted(model, batch, top):
        counts.append(np.count_nonzero(batch.segments))
        return layers(model, batch, top)

    monkeypatch.setattr(FlaxModel, "_layers", counted)
    return counts


def design_of(rows, groups, **settings):
    times = np.random.default_rng(0).uniform(200, 400, (len(rows), 1))
    benchmark = jaxalign.Benchmark.from_arrays(
        rows, times, context=groups, folds=np.arange(len(rows)) % 5, reading_times=True
    )
    return prepare(benchmark, jaxalign.Protocol(**settings))


@pytest.mark.parametrize(
    "settings", [{}, {"pooling": "mean", "stride": 5}, {"bos": False}, {"layers": (1, 3), "final_norm": False}]
)
def test_one_pass_gives_what_two_do(model, settings):
    both = features.read_out(model, design_of(ROWS, GROUPS, **settings), cache=False, progress=False)
    assert tiny.relative_error(both.states, jaxalign.extract(model, ROWS, GROUPS, **settings)) < 1e-5
    options = {"stride": settings.get("stride"), "joining": "written" if settings.get("bos", True) else "space"}
    np.testing.assert_allclose(both.surprisal, jaxalign.surprisal(model, ROWS, GROUPS, **options), atol=1e-4)


def test_a_long_text_is_run_once_and_then_not_again(model, tokens_run, monkeypatch):
    monkeypatch.setattr(features, "_DISTANT", 16)
    design = design_of(WORDS, [0] * len(WORDS))
    arguments, options = (model, design.benchmark, design.reading), {"cache": True, "progress": False}
    states = features.hidden_states(*arguments, [0, 1, 2, 3], cache=False, progress=False)
    for_features = sum(tokens_run)
    bits = features.word_surprisal(*arguments, plain=False, cache=False, progress=False)
    tokens_run.clear()
    both = features.read_out(model, design, **options)
    assert sum(tokens_run) < 1.1 * for_features
    assert tiny.relative_error(both.states, states) < 1e-5
    np.testing.assert_allclose(both.surprisal, bits, atol=1e-4)

    tokens_run.clear()
    np.testing.assert_array_equal(features.word_surprisal(*arguments, plain=False, **options), both.surprisal)
    np.testing.assert_array_equal(features.hidden_states(*arguments, [0, 1, 2, 3], **options), both.states)
    assert not tokens_run


@pytest.mark.parametrize(
    "read",
    [
        lambda model, **options: jaxalign.extract(model, ROWS, GROUPS, cache=True, **options),
        lambda model, **options: jaxalign.surprisal(model, ROWS, GROUPS, **options),
        lambda model, **options: [jaxalign.perplexity(model, tiny.TEXT, **options)],
        lambda model, **options: features.read_out(model, design_of(ROWS, GROUPS, **options), True, False).states,
        lambda model, **options: features.read_out(model, design_of(ROWS, GROUPS, **options), True, False).surprisal,
    ],
)
def test_bfloat16_rounds_a_little_and_is_cached_apart(model, read):
    exact = read(model)
    assert 1e-6 < tiny.relative_error(read(model, precision="bfloat16"), exact) < 0.03
    np.testing.assert_array_equal(read(model), exact)


def test_bfloat16_ignores_what_all_logits_share(model):
    """Pythia's are near 1,000, which bfloat16 would round by 2."""
    matrix = np.asarray(model.params["embedding"]["tokens"]) + 100 * np.random.default_rng(0).normal(size=(1, 24))
    params = model.params | {"head": model.params["head"] | {"matrix": matrix.astype(np.float32)}}
    shifted = dataclasses.replace(
        model, architecture=dataclasses.replace(model.architecture, tied=False), params=params
    )
    rounded = jaxalign.surprisal(shifted, ROWS, GROUPS, precision="bfloat16")
    np.testing.assert_allclose(rounded, jaxalign.surprisal(model, ROWS, GROUPS), atol=0.2)


def test_an_unknown_precision_is_named(model):
    with pytest.raises(InputError, match="unknown precision"):
        jaxalign.extract(model, ROWS, precision="float16")


@pytest.mark.parametrize("name", ["extract", "surprisal", "perplexity"])
def test_the_commands_pass_the_precision_on(name, gpt2_folder, tmp_path, command):
    (tmp_path / "text.txt").write_text(" ".join(WORDS[:8]))
    out = tmp_path / "out.csv"
    line = name, f"--model={gpt2_folder}", f"--input={tmp_path / 'text.txt'}"
    outputs = []
    for precision in ("float32", "bfloat16"):
        done = command(*line, "--json" if name == "perplexity" else f"--out={out}", f"--precision={precision}")
        assert done.returncode == 0
        outputs.append(done.stdout if name == "perplexity" else out.read_text())
    assert outputs[0] != outputs[1]


def test_a_model_in_pytorch_gives_both_and_refuses_bfloat16(gpt2_folder, model):
    peer = load_torch_model("peer", gpt2_folder, weight_files(gpt2_folder), "a test")
    theirs, ours = (features.read_out(each, design_of(ROWS, GROUPS), False, False) for each in (peer, model))
    assert tiny.relative_error(theirs.states, ours.states) < 1e-4
    np.testing.assert_allclose(theirs.surprisal, ours.surprisal, atol=1e-3)
    with pytest.raises(InputError, match="always float32"):
        jaxalign.extract(peer, ROWS, precision="bfloat16")
