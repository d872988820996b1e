"""From an ensemble's predicted vectors to word scores, ROC-AUC and top-k accuracy. Float64, on the host."""

import numpy as np
import scipy.special

from jaxalign.cache import Arrays
from jaxalign.ecog.decoding.folds import FOLDS, Fold
from jaxalign.encoding.bootstrap import draw_counts
from jaxalign.encoding.splits import contiguous_blocks

TOP = (1, 5, 10)
DRAWS = 2000
_NEIGHBOURS = 6
_BLOCKS = 20  # of consecutive test words in each fold: neighbours share signal, and are resampled together
# Resampling treats the folds as independent, but two blocks that each train for the other's test count a chance
# resemblance twice. Of the 10 pairs of blocks, 5 count once and 5 twice: a variance of up to 25 in place of 15.
_WIDENING = np.sqrt(25 / 15)


def normalised(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def class_examples(
    vectors: np.ndarray, labels: np.ndarray, fold: Fold, published: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The test rows' classes, and for each the vectors that stand for it. The authors' include the test words' own."""
    rows = np.arange(len(labels)) if published else fold.train
    classes = np.unique(labels[fold.test])
    return classes, [vectors[rows[labels[rows] == label]] for label in classes]


def word_scores(predicted: np.ndarray, examples: list[np.ndarray]) -> np.ndarray:
    """[row, class] from [network, row, dimension]: a softmax of the mean cosine with each class's examples."""
    prototypes = np.stack([normalised(each).mean(axis=0) for each in examples])
    return scipy.special.softmax(normalised(predicted).mean(axis=0) @ prototypes.T, axis=1)


def distances(predicted: np.ndarray, examples: list[np.ndarray]) -> np.ndarray:
    """[row, class]: to a class's six nearest examples, averaged over them and over networks."""
    total = np.zeros((predicted.shape[1], len(examples)))
    for member in predicted:
        lengths = np.square(member).sum(axis=1)[:, None]
        for column, each in enumerate(examples):
            squares = lengths - 2 * member @ each.T + np.square(each).sum(axis=1)
            nearest = np.partition(squares, min(_NEIGHBOURS, len(each)) - 1, axis=1)[:, :_NEIGHBOURS]
            total[:, column] += np.sqrt(np.maximum(nearest, 0)).mean(axis=1)
    return total / len(predicted)


def class_auc(scores: np.ndarray, truth: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One-against-the-rest AUC, [draw, class], with each class's rows, when blocks count as in [draw, block].

    Blocks are runs of consecutive rows. A class that a draw lacks, or that is alone in it, gets NaN.
    """
    blocks = np.eye(counts.shape[1])[contiguous_blocks(len(truth), counts.shape[1])]
    auc, rows = np.empty((2, len(counts), scores.shape[1]))
    for column, values in enumerate(scores.T):
        own = truth == column
        wins = blocks[own].T @ (np.sign(values[own, None] - values[~own]) + 1) @ blocks[~own] / 2
        rows[:, column] = counts @ blocks[own].sum(axis=0)
        pairs = rows[:, column] * (counts @ blocks[~own].sum(axis=0))
        auc[:, column] = ((counts @ wins) * counts).sum(axis=1) / np.where(pairs > 0, pairs, np.nan)
    return auc, rows


def score_fold(
    predicted: np.ndarray,
    vectors: np.ndarray,
    labels: np.ndarray,
    fold: Fold,
    published: bool,
    random: np.random.Generator,
) -> tuple[dict[str, float], Arrays, np.ndarray]:
    """A fold's summary, its values for each class, and bootstrap draws of its headline AUC."""
    predicted = predicted.astype(float)
    classes, examples = class_examples(vectors, labels, fold, published)
    truth = np.searchsorted(classes, labels[fold.test])
    blocks = min(_BLOCKS, len(truth))
    counts = np.vstack([np.ones(blocks), draw_counts(random, blocks, DRAWS)])
    auc, tested = class_auc(word_scores(predicted, examples), truth, counts)
    weights = np.where(np.isnan(auc), 0, tested).sum(axis=1)
    weighted = np.nansum(auc * tested, axis=1) / np.where(weights > 0, weights, np.nan)
    trained = np.array([(labels[fold.train] == label).sum() for label in classes])
    summary = {"auc": weighted[0], "auc_unweighted": auc[0].mean()}
    summary["auc_train_weighted"] = np.average(auc[0], weights=trained)

    ranked = np.argsort(distances(predicted, examples), axis=1, kind="stable")
    commonest = np.argsort(-trained, kind="stable")
    for k in TOP:
        summary[f"top{k}"] = (ranked[:, :k] == truth[:, None]).any(axis=1).mean()
        summary[f"top{k}_chance"] = np.isin(truth, commonest[:k]).mean()
    summary |= {"classes": len(classes), "train_words": len(fold.train), "test_words": len(truth)}
    by_class = {"word": classes, "auc": auc[0], "test_words": tested[0].astype(int), "train_words": trained}
    return summary, by_class, weighted[1:]


def interval(auc: float, draws: np.ndarray) -> tuple[float, float]:
    """95%, for the mean AUC over folds, from the mean of their bootstrap draws."""
    reach = scipy.special.stdtrit(FOLDS * (_BLOCKS - 1), 0.975) * _WIDENING * np.nanstd(draws)
    return max(auc - reach, 0), min(auc + reach, 1)
