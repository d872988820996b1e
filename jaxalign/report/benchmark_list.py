"""The list of benchmarks, for the terminal."""

import textwrap

from jaxalign.datasets.catalogue import DATASETS, STIMULI
from jaxalign.downloads import data_folder


def format_datasets() -> str:
    """Each built-in benchmark with its citation and licence."""
    blocks = []
    for name, dataset in (DATASETS | STIMULI).items():
        facts = dataset.description, f"Cite: {dataset.citation}", f"Licence: {dataset.licence}"
        wrapped = (textwrap.fill(fact, 100, initial_indent="  ", subsequent_indent="    ") for fact in facts)
        blocks.append("\n".join([name, *wrapped]))
    blocks.append("simulated\n  SIMULATED responses to generated passages, with a known signal. Needs no download.")
    blocks.append(
        "grammar\n  For `jaxalign pairs`: SIMULATED pairs from the quickstart's toy grammar. Needs no download."
    )
    return "\n\n".join([*blocks, f"Downloads go to {data_folder()}; set JAXALIGN_DATA to move them."])
