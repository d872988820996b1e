"""Comparing the models of an output folder with one of them."""

from pathlib import Path

import pandas as pd

from jaxalign.benchmarks.folder import COMPARISONS, load_results, locked, read_comparisons, update_labels
from jaxalign.errors import InputError, unknown
from jaxalign.io.write import write_csv
from jaxalign.scoring.compare import compare
from jaxalign.scoring.protocols import SIMILARITIES
from jaxalign.scoring.result import Result

_QUESTION = ["model", "reference", "benchmark", "protocol", "measure", "margin"]


def compare_folder(
    folder: Path, reference: str, margin: float | None = None, *, relative: bool = False, of: str = "r"
) -> tuple[pd.DataFrame, list[str]]:
    """Every model that was scored like the one labelled `reference` against it; and the models that could not be."""
    results = load_results(folder)
    references = {(each.benchmark, each.protocol): each for each in results if each.model == reference}
    if not references:
        raise unknown(f"model in {folder}", reference, dict.fromkeys(each.model for each in results))
    pairs = [(each, references.get((each.benchmark, each.protocol))) for each in results if each.model != reference]
    shared = [(each, other) for each, other in pairs if other is not None]
    if not shared:
        panels = "; ".join(f"{benchmark}, {protocol}" for benchmark, protocol in references)
        raise InputError(f"{folder} holds no other model scored on the same data and settings as {reference}: {panels}")
    # If no pair can be compared, the first comparison says why.
    shared = [pair for pair in shared if all(_has(each, of) for each in pair)] or shared
    rows = pd.DataFrame([compare(each, other, margin, relative=relative, of=of) for each, other in shared])
    return rows, sorted({each.model for each in results} - {reference, *rows["model"]})


def _has(result: Result, of: str) -> bool:
    added = "nested" if of == "gain" else of
    return result.draws.size > 0 and (of == "r" or any(gain.added == added for gain in result.gains))


def add_comparisons(folder: Path, comparisons: pd.DataFrame) -> None:
    """Keeps the folder's earlier rows, but for those that answer the same question."""
    with locked(folder):
        update_labels(folder)
        earlier = [_with_measure(read_comparisons(folder))] if (folder / COMPARISONS).exists() else []
        rows = pd.concat([*earlier, comparisons])
        # A relative margin has been rounded in the file.
        questions = rows[_QUESTION].assign(margin=rows["margin"].astype(float).map("{:.7g}".format))
        write_csv(rows[~questions.duplicated(keep="last")], folder / COMPARISONS)


def _with_measure(rows: pd.DataFrame) -> pd.DataFrame:
    """jaxalign 0.1 compared only headline scores, as medians over subjects."""
    if "measure" in rows:
        return rows
    names = rows["protocol"].str.split().str[0]
    return rows.assign(measure="headline " + names.where(names.isin(SIMILARITIES), "r"), difference_of="medians")
