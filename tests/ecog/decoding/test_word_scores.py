import numpy as np
import pytest
import scipy.special
import scipy.stats
from sklearn.metrics import roc_auc_score, top_k_accuracy_score
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

from jaxalign.ecog.decoding.folds import Fold
from jaxalign.ecog.decoding.word_scores import class_auc, interval, score_fold


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_scores_match_scikit_learn(seed, published):
    random = np.random.default_rng(seed)
    frequencies = 1 / np.arange(2, 16)
    kinds = np.r_[np.arange(14), random.choice(14, 286, p=frequencies / frequencies.sum())]
    labels, vectors = np.array(list("abcdefghijklmn"))[kinds], random.normal(size=(14, 8))[kinds]
    vectors += random.normal(size=vectors.shape)
    fold = Fold(np.arange(140), np.arange(140, 160), np.arange(160, 300))
    predicted = vectors[fold.test] + 2 * random.normal(size=(3, 140, 8))
    summary, by_class, draws = score_fold(predicted, vectors, labels, fold, published, random)

    truth, classes = labels[fold.test], sorted(set(labels[fold.test]))
    examples = [vectors[(labels == label) & (published | (np.arange(300) < 140))] for label in classes]
    cosines = [[cosine_similarity(member, each).mean(axis=1) for each in examples] for member in predicted]
    scores = scipy.special.softmax(np.mean(cosines, axis=0).T, axis=1)
    for name, average in {"auc": "weighted", "auc_unweighted": "macro"}.items():
        assert summary[name] == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr", average=average), 1e-12)
    np.testing.assert_allclose(by_class["auc"], roc_auc_score(truth, scores, multi_class="ovr", average=None))
    assert np.mean(draws) == pytest.approx(summary["auc"], abs=0.01)

    near = [[np.sort(euclidean_distances(m, each))[:, :6].mean(axis=1) for each in examples] for m in predicted]
    commonest = sorted(classes, key=lambda label: -labels[:140].tolist().count(label))
    for k in (1, 5, 10):
        assert summary[f"top{k}"] == pytest.approx(top_k_accuracy_score(truth, -np.mean(near, axis=0).T, k=k))
        assert summary[f"top{k}_chance"] == pytest.approx(np.mean([label in commonest[:k] for label in truth]))


def test_a_resampled_auc_with_ties_matches_scikit_learn():
    random = np.random.default_rng(0)
    scores, truth, counts = random.integers(4, size=(60, 3)) / 4, random.integers(3, size=60), np.array([[2, 0, 1, 3]])
    weights = np.repeat(counts[0], 15)
    expected = [roc_auc_score(truth == each, scores[:, each], sample_weight=weights) for each in range(3)]
    np.testing.assert_allclose(class_auc(scores, truth, counts)[0][0], expected)


def test_the_interval_is_students_widened_for_folds_that_train_on_each_other():
    reach = scipy.stats.t.ppf(0.975, 5 * 19) * (5 / 3) ** 0.5 * 0.01
    assert interval(0.6, np.array([0.59, 0.61, np.nan])) == pytest.approx((0.6 - reach, 0.6 + reach))
    assert interval(0.99, np.array([0.98, 1]))[1] == 1
