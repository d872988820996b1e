"""Comparing the models of an output folder with one of them."""

from pathlib import Path

import pandas as pd

from jaxalign.benchmarks.folder import load_results
from jaxalign.errors import InputError, unknown
from jaxalign.scoring.compare import compare, compare_regions, same_regions
from jaxalign.scoring.identity import panel_key
from jaxalign.scoring.result import Result


def compare_folder(
    folder: Path, reference: str, margin: float | None = None, *, relative: bool = False, of: str = "r"
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Every model that was scored like the one labelled `reference` against it.

    Returns the overall comparisons, those by region, and the models that could not be compared.
    """
    results = load_results(folder)
    references = [each for each in results if each.model == reference]
    if not references:
        raise unknown(f"model in {folder}", reference, dict.fromkeys(each.model for each in results))
    pairs = [(each, _scored_alike(each, references)) for each in results if each.model != reference]
    shared = [(each, other) for each, other in pairs if other is not None]
    if not shared:
        panels = "; ".join(f"{each.benchmark}, {each.protocol}" for each in references)
        raise InputError(f"{folder} holds no other model scored on the same data and settings as {reference}: {panels}")
    # If no pair can be compared, the first comparison says why.
    shared = [pair for pair in shared if all(_has(each, of) for each in pair)] or shared
    rows = pd.DataFrame([compare(each, other, margin, relative=relative, of=of) for each, other in shared])
    regional = [compare_regions(*pair, margin, relative=relative, of=of) for pair in shared if same_regions(*pair)]
    by_region = pd.concat(regional, ignore_index=True) if regional else pd.DataFrame()
    return rows, by_region, sorted({each.model for each in results} - {reference, *rows["model"]})


def _scored_alike(result: Result, references: list[Result]) -> Result | None:
    """The reference with the same labels; or else the only one that differs in its layers, as another depth may."""

    def but_for_layers(each: Result) -> str:
        return panel_key(each.record | {"protocol": each.record["protocol"] | {"layers": None}})

    alike = [each for each in references if (each.benchmark, each.protocol) == (result.benchmark, result.protocol)]
    alike = alike or [each for each in references if but_for_layers(each) == but_for_layers(result)]
    return alike[0] if len(alike) == 1 else None


def _has(result: Result, of: str) -> bool:
    return result.draws.size > 0 and (of == "r" or any(gain.of_features == (of == "gain") for gain in result.gains))
