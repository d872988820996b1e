"""Comparing the models of an output folder with one of them."""

from pathlib import Path

import pandas as pd

from jaxalign.benchmarks.compare import compare
from jaxalign.benchmarks.folder import COMPARISONS, load_results, locked, read_comparisons, update_labels
from jaxalign.errors import InputError, unknown
from jaxalign.tables.write import write_csv

_QUESTION = ["model", "reference", "benchmark", "protocol", "measure", "margin"]


def compare_folder(
    folder: Path, reference: str, margin: float | None = None, *, relative: bool = False
) -> pd.DataFrame:
    """Every model that was scored like the one labelled `reference` against it, wherever both have bootstrap draws."""
    results = load_results(folder)
    references = {(each.benchmark, each.protocol): each for each in results if each.model == reference}
    if not references:
        raise unknown(f"model in {folder}", reference, dict.fromkeys(each.model for each in results))
    pairs = [(each, references.get((each.benchmark, each.protocol))) for each in results if each.model != reference]
    shared = [(each, other) for each, other in pairs if other is not None]
    if not shared:
        panels = "; ".join(f"{benchmark}, {protocol}" for benchmark, protocol in references)
        raise InputError(f"{folder} holds no other model scored on the same data and settings as {reference}: {panels}")
    # If none has draws, the first comparison says so.
    shared = [(each, other) for each, other in shared if each.draws.size] or shared
    return pd.DataFrame([compare(each, other, margin, relative=relative) for each, other in shared])


def add_comparisons(folder: Path, comparisons: pd.DataFrame) -> None:
    """Keeps the folder's earlier rows, but for those that answer the same question."""
    with locked(folder):
        update_labels(folder)
        earlier = [read_comparisons(folder)] if (folder / COMPARISONS).exists() else []
        # Before there was a choice of measure, it was r.
        rows = pd.concat([each if "measure" in each else each.assign(measure="r") for each in (*earlier, comparisons)])
        # A relative margin has been rounded in the file.
        questions = rows[_QUESTION].assign(margin=rows["margin"].astype(float).map("{:.7g}".format))
        write_csv(rows[~questions.duplicated(keep="last")], folder / COMPARISONS)
