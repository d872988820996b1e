"""An encoder's predictions, from a file to a file."""

from typing import Any

import numpy as np
import pandas as pd

from jaxalign.analyses.encoder import Encoder
from jaxalign.benchmarks import text_files
from jaxalign.datasets.benchmark import Listing
from jaxalign.datasets.own_features import read_features
from jaxalign.errors import InputError
from jaxalign.io.arrays import open_file
from jaxalign.io.tables import TableSource, name_of
from jaxalign.io.word_times import read_word_times
from jaxalign.io.write import write_csv
from jaxalign.scoring.features import scored_layers

_LONGEST_STORY = 24 * 3600
_LONGEST_MEDIAN_STEP = 20  # seconds from word to word


def write_predictions(
    encoder_file: str,
    source: TableSource | None,
    out_file: str,
    *,
    features: TableSource | None,
    model: str | None,
    first_scan: float | None,
    text_column: str | None,
    context_column: str | None,
    order_column: str | None,
    progress: bool,
    **reader_columns: str | None,
) -> tuple[int, bool]:
    """Returns the number of rows, and whether the encoder was fitted to simulated responses."""
    encoder = Encoder.load(encoder_file)
    out, story = text_files.check_output(out_file, encoder_file, source, features), bool(encoder.record["delays"])
    if source is None and (story or features is None):
        raise InputError("--input is needed")
    if out.suffix.lower() == ".npz" and out.exists() and "predictions" not in open_file(out).variables:
        raise InputError(f"{out} exists and holds no predictions: choose another --out")

    def own(listing: Listing | None) -> np.ndarray:
        given = read_features(features, listing, "" if source is None else name_of(source))
        # One layer with no number of its own is taken for the right one.
        layers = scored_layers(given, None if given.layers == [0] else [encoder.layer])
        return given.values[given.layers.index(layers[0])]

    options: dict[str, Any] = {"model": model, "progress": progress}
    if story and source is not None:
        words, times = read_word_times(source, text_column)
        order = np.argsort(times, kind="stable")
        timing: dict[str, Any] = {
            "word_times": times[order],
            "scan_times": _scan_times(encoder, times[order], first_scan, name_of(source)),
        }
        frame = pd.DataFrame({"time": timing["scan_times"]})
        if features is None:
            predicted = encoder.predict([words[word] for word in order], **timing, **options)
        else:
            predicted = encoder.from_features(own(Listing(np.argsort(order))), **timing)
    elif source is not None:
        rows = text_files.read_rows(
            source, text_column, context_column, order_column, words=encoder.record["word_by_word"], **reader_columns
        )
        frame = rows.frame
        if features is None:
            predicted = encoder.predict(rows.texts, rows.groups, **options)[rows.places]
        else:
            predicted = encoder.from_features(own(Listing(np.arange(len(frame)), rows.table, list(frame)[-1:])))
    else:
        predicted = encoder.from_features(own(None))
        frame = pd.DataFrame({"row": np.arange(len(predicted))})

    simulated = encoder.record["simulated"]
    frame = frame.assign(simulated=True) if simulated else frame
    if out.suffix.lower() == ".npz":
        text_files.write_npz(out, frame, predictions=predicted, subjects=encoder.subjects, targets=encoder.targets)
    else:
        several = len(set(encoder.subjects)) > 1
        names = np.char.add(np.char.add(encoder.subjects, ":"), encoder.targets) if several else encoder.targets
        clash = np.isin(names, frame.columns.to_numpy(str))
        write_csv(
            frame.join(pd.DataFrame(predicted, columns=np.where(clash, np.char.add("predicted ", names), names))), out
        )
    return len(predicted), simulated


def _scan_times(encoder: Encoder, times: np.ndarray, first_scan: float | None, source: str) -> np.ndarray:
    """Until the response to the last word has passed."""
    tr = encoder.record["tr"]
    if times[-1] > _LONGEST_STORY or len(times) < 2 or np.median(np.diff(times)) > _LONGEST_MEDIAN_STEP:
        raise InputError(f"{source} must have several words, timed in seconds, within {_LONGEST_STORY // 3600} hours")
    end = times[-1] + tr * (max(*encoder.record["delays"], 0) + 1)
    return np.arange(tr / 2 if first_scan is None else first_scan, end, tr)
