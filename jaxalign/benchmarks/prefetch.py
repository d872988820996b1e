"""Getting everything that a job without a network will need."""

from collections.abc import Iterator, Sequence

from jaxalign.datasets.catalogue import DATASETS, STIMULI
from jaxalign.ecog import podcast
from jaxalign.errors import InputError, unknown
from jaxalign.readout import wikitext

IN_HUB_CACHE = "ready (hub files are kept in the Hugging Face cache, which HF_HOME moves)"


def fetch_all(
    benchmarks: Sequence[str], models: Sequence[str], progress: bool, subjects: Sequence[str] = ()
) -> Iterator[tuple[str, str]]:
    """Downloads each and reads it once, so that a fault shows now. Yields its name and where it is."""
    if not benchmarks and not models:
        raise InputError("there is nothing to fetch: give --config, --benchmark or --model")
    listed = [*DATASETS, *STIMULI]
    names = [each for name in map(str.lower, benchmarks) for each in (listed if name == "all" else [name])]
    for name in names:
        if name not in (*listed, podcast.NAME, wikitext.NAME):
            raise unknown("benchmark", name, [*listed, podcast.NAME, wikitext.NAME, "all"])
    if subjects and podcast.NAME not in names:
        raise InputError(f"--subjects applies only to --benchmark={podcast.NAME}")
    for name in names:
        if name == wikitext.NAME:
            wikitext.load_wikitext()
            yield name, IN_HUB_CACHE
        elif name == podcast.NAME:
            yield name, str(podcast.fetch_podcast(subjects, progress))
        elif name in STIMULI:
            yield name, str(STIMULI[name].fetch(progress)[0].parent)
        else:
            DATASETS[name].load(name, progress)
            yield name, ", ".join(map(str, DATASETS[name].fetch()))
    for name in models:
        from jaxalign.models.load import load_model  # imports JAX, which a refusal should not wait for

        load_model(name)
        yield name, IN_HUB_CACHE
