"""Encoders that are fitted, saved and used on new text. All is simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import jaxalign
from jaxalign import InputError
from tests.datasets.own_data import FEATURES, FLAGS, IDS, LINES, MIXED, PASSAGES, RESPONSES, TEXTS, write_table


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path)


def test_predictions_from_own_features_are_matched_by_id(table, command):
    np.save(responses := table.with_name("y.npy"), FEATURES[1, LINES, :1])
    np.savez(features := table.with_name("x.npz"), features=FEATURES[:, MIXED], id=IDS[MIXED], layers=[3, 7])
    flags, encoder = (f"--features={features}", *FLAGS), table.with_name("encoder.npz")
    assert (
        "layer 7"
        in command("fit", f"--benchmark={table}", f"--responses={responses}", *flags, f"--out={encoder}").stdout
    )
    flags = f"--encoder={encoder}", f"--input={table}", *flags
    assert command("predict", *flags, f"--out={table.with_name('out.csv')}").returncode == 0
    np.testing.assert_allclose(pd.read_csv(table.with_name("out.csv"))["0"], FEATURES[1, LINES, 0], atol=0.02)


def test_saved_weights_predict_new_sentences(table, command, gpt2_folder, roberta_folder):
    model, encoder, out = jaxalign.load_model(gpt2_folder), table.with_name("encoder.npz"), table.with_name("new.csv")
    states = jaxalign.extract(model, TEXTS, PASSAGES)[2].astype(float)
    responses = zscore(states @ np.random.default_rng(2).normal(size=(states.shape[1], 3))) + RESPONSES[:, :1] / 10
    np.save(file := table.with_name("y.npy"), responses[LINES])
    data = f"--model={gpt2_folder}", f"--benchmark={table}", f"--responses={file}", *FLAGS
    assert command("fit", *data, "--layers=0,2", f"--out={encoder}").returncode == 0
    loaded = jaxalign.load_encoder(encoder)
    assert loaded.layer == 2

    new = ["=a new photo.", "the monkey took it.", "null"]
    table.with_name("new.txt").write_text(f"{new[0]}\n{new[1]}\n\n{new[2]}\n")
    assert (
        command("predict", f"--encoder={encoder}", f"--input={table.with_name('new.txt')}", f"--out={out}").returncode
        == 0
    )
    scaler = StandardScaler().fit(states)
    peer = Ridge(loaded.alpha[0]).fit(scaler.transform(states), responses)
    written = pd.read_csv(out, keep_default_na=False)
    assert list(written.text) == ["'=a new photo.", *new[1:]]
    expected = peer.predict(scaler.transform(jaxalign.extract(model, new, [0, 0, 1])[2].astype(float)))
    np.testing.assert_allclose(written[["0", "1", "2"]], expected, atol=1e-3)

    with pytest.raises(InputError, match="other weights"):
        loaded.predict(new, model=roberta_folder)
    np.savez(precious := table.with_name("precious.npz"), y=responses)
    assert "is not an encoder" in command("fit", *data, f"--out={precious}").stderr
