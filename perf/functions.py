"""The public functions that have no script of their own, beside their peers, at a usual size and ten times that.

    python -m perf.functions [table] [least_squares] [weights] [words]

Responses are simulated. The words are those of Natural Stories.
"""

import sys
import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import KFold

import jaxalign
from jaxalign.encoding.nan_statistics import pearson
from perf.common import DATA, compare, timed, transformer_flops

ROWS, UNITS, TARGETS = 500, 768, 2000


def race(work: str, ours: Callable, peer: str, theirs: Callable, tolerance: float, flops: float = 0) -> None:
    (first, _), (again, found), (seconds, expected) = timed(ours), timed(ours), timed(theirs)
    for state, own in (("first call", first), ("again", again)):
        compare(f"{work}, {state}", own, peer, seconds, np.abs(found - expected).max(), tolerance, flops)


def arrays(scale: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((ROWS, columns), np.float32) for columns in (UNITS, TARGETS * scale))
    return x, y + x[:, :1]


def table(scale: int) -> None:
    responses = arrays(scale)[1]
    _table(responses)
    _table(responses.T)  # pandas is at its best with fewer columns


def _table(responses: np.ndarray) -> None:
    rows, targets = responses.shape
    frame = pd.DataFrame(responses).add_prefix("v")
    frame.insert(0, "text", [f"Well, this is row {row}." for row in range(rows)])
    frame.insert(1, "passage", np.arange(rows) // 10)
    columns = {"text_column": "text", "context_column": "passage", "response_columns": "v*"}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := f"{folder}/table.csv", index=False)
        race(
            f"A table of {rows} x {targets}",
            lambda: jaxalign.load_benchmark(path, **columns).responses,
            "pandas",
            lambda: pd.read_csv(path).drop(columns=["text", "passage"]).to_numpy(),
            1e-9,
        )


def least_squares(scale: int) -> None:
    (x, y), folds = arrays(scale), list(KFold(5).split(range(ROWS)))
    race(
        f"Least squares to {y.shape[1]} targets",
        lambda: jaxalign.ols_scores(x, y, folds, progress=False).r[0],
        "LinearRegression",
        lambda: [pearson(LinearRegression().fit(x[a], y[a]).predict(x[b]), y[b]) for a, b in folds],
        1e-3,
        2 * 5 * 400 * (ROWS * UNITS + 100 * y.shape[1]),
    )


def weights(scale: int) -> None:
    (x, y), alphas = arrays(scale), np.logspace(1, 7, 13)
    race(
        f"Weights for {y.shape[1]} targets",
        lambda: jaxalign.fit_ridge(x, y, alphas=alphas, standardize=False, progress=False).weights,
        "RidgeCV",
        lambda: RidgeCV(alphas).fit(x, y).coef_.T,
        1e-4,
        2 * ROWS * (UNITS + ROWS) * (y.shape[1] + 2 * ROWS),
    )


def words(scale: int) -> None:
    """Sentences of 20 words, which the peer takes in padded batches of 16."""
    import torch
    import transformers

    name = "openai-community/gpt2"
    text = pd.read_csv(DATA / "naturalstories" / "all_stories.tok", sep="\t", quoting=3, keep_default_na=False)["word"]
    rows, groups = text[: 320 * scale].tolist(), np.arange(320 * scale) // 20
    sentences = [" ".join(rows[start : start + 20]) for start in range(0, len(rows), 20)]
    model, peer = jaxalign.load_model(name), transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    batches = [
        tokenizer(sentences[at : at + 16], padding=True, return_tensors="pt") for at in range(0, len(sentences), 16)
    ]
    tokens = sum(batch.attention_mask.sum().item() for batch in batches)

    @torch.no_grad()
    def states() -> np.ndarray:
        ends = [
            peer.transformer(**each).last_hidden_state[range(16), each.attention_mask.sum(1) - 1] for each in batches
        ]
        return torch.cat(ends).numpy()

    @torch.no_grad()
    def bits() -> np.ndarray:
        losses = [
            torch.nn.functional.cross_entropy(
                peer(**each).logits[:, :-1].flatten(0, 1), each.input_ids[:, 1:].flatten(), reduction="none"
            )
            for each in batches
        ]
        totals = [
            (loss.view(16, -1) * each.attention_mask[:, 1:]).sum(1) for loss, each in zip(losses, batches, strict=True)
        ]
        return torch.cat(totals).numpy() / np.log(2)

    def surprisal() -> np.ndarray:
        return jaxalign.surprisal(
            model, rows, groups, bos=False, boundary_correction=False, joining="space", progress=False
        )

    states()
    work = f"Features of {len(sentences)} sentences"
    features = lambda: jaxalign.extract(model, sentences, bos=False, progress=False)[-1]  # noqa: E731
    race(work, features, "transformers", states, 1e-2, transformer_flops(tokens, 13))
    # A sentence's first word has no surprisal, so only those whose first word is one token compare.
    whole = [len(tokenizer(word).input_ids) == 1 for word in rows[::20]]
    race(
        f"Surprisal of {len(rows)} words",
        lambda: np.nansum(surprisal().reshape(-1, 20), axis=1)[whole],
        "transformers",
        lambda: bits()[whole],
        1e-2,
        transformer_flops(tokens, 13, tokens),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table, least_squares, weights, words)}
    for name in sys.argv[1:] or parts:
        for scale in (1, 10):
            parts[name](scale)
