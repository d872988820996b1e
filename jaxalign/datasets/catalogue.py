"""The published benchmarks and stimuli: what each is, whom to cite, and where its files are."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from jaxalign.datasets import published_readers
from jaxalign.datasets.benchmark import Benchmark
from jaxalign.downloads import RemoteFile, fetch_file, local_copy
from jaxalign.progress import Progress

_BRAINSCORE = "https://brainscore-storage.s3.amazonaws.com/brainscore-language"
_STORIES_COMMIT = "4700daad696e942f5aba23c957a7423d0de66612"
_STORIES = f"https://raw.githubusercontent.com/languageMIT/naturalstories/{_STORIES_COMMIT}/naturalstories_RTS"
_STORY_WORDS = RemoteFile(_STORIES, "all_stories.tok", "43ff83f78beded0c0c80d81bd83c8d5155f410c1", git_blob=True)
_STORIES_CITATION = (
    "Futrell, Gibson, Tily, Blank, Vishnevetsky, Piantadosi and Fedorenko (2018). The Natural Stories Corpus. LREC."
)
_STORIES_LICENCE = "CC BY-NC-SA 4.0"
_BLIMP = "https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1/data"
_LOCALISER = (
    "https://raw.githubusercontent.com/brain-score/language/0e0bb4a/brainscore_language/data/fedorenko2010_localization"
)
_UNSTATED = "None is stated for Brain-Score's file: ask the authors before redistributing it."


@dataclasses.dataclass(frozen=True)
class Download:
    description: str
    citation: str
    licence: str
    files: tuple[RemoteFile, ...]

    def is_here(self) -> bool:
        return all(map(local_copy, self.files))

    def fetch(self, progress: Progress = True) -> list[Path]:
        return [fetch_file(file, progress) for file in self.files]


@dataclasses.dataclass(frozen=True)
class Dataset(Download):
    read: Callable[..., published_readers.Arguments]  # takes the files' paths

    def load(self, name: str, progress: Progress = True) -> Benchmark:
        arguments = self.read(*self.fetch(progress))
        release = [f"{file.name} ({'git blob' if file.git_blob else 'SHA-1'} {file.sha1})" for file in self.files]
        source = "; ".join(filter(None, [*release, arguments.pop("source", "")]))
        return Benchmark.from_arrays(name=name, source=source, **arguments)


def _listed_files(base_url: str, name: str) -> tuple[RemoteFile, ...]:
    """From a list as `sha256sum` writes it."""
    lines = (Path(__file__).parent / "checksums" / f"{name}.sha256").read_text().splitlines()
    return tuple(RemoteFile(base_url, file, sha256=sha256, folder=name) for sha256, file in map(str.split, lines))


BLIMP, LOCALISER = "blimp", "localiser"
# Text with no responses.
STIMULI = {
    BLIMP: Download(
        "For `jaxalign pairs`: 1,000 minimal pairs in each of 67 paradigms of English grammar (30 MB).",
        "Warstadt, Parrish, Liu, Mohananey, Peng, Wang and Bowman (2020). BLiMP: The Benchmark of Linguistic Minimal "
        "Pairs for English. TACL 8, 377-392.",
        "CC BY 4.0",
        _listed_files(_BLIMP, BLIMP),
    ),
    LOCALISER: Download(
        "For `jaxalign score --units`: 240 sentences and 240 strings of non-words, as Brain-Score has them.",
        "Fedorenko, Hsieh, Nieto-Castanon, Whitfield-Gabrieli and Kanwisher (2010). New method for fMRI investigations "
        "of language: defining ROIs functionally in individual subjects. Journal of Neurophysiology 104(2), 1177-1194.",
        "MIT, as part of brain-score/language",
        _listed_files(_LOCALISER, LOCALISER),
    ),
}
DATASETS = {
    "pereira2018": Dataset(
        "fMRI: 627 sentences in 168 passages, read in two experiments; 13,553 language voxels of 10 subjects.",
        "Pereira, Lou, Pritchett, Ritter, Gershman, Kanwisher, Botvinick and Fedorenko (2018). Toward a universal "
        "decoder of linguistic meaning from brain activation. Nature Communications 9.",
        _UNSTATED,
        (RemoteFile(_BRAINSCORE, "assy_Pereira2018_language.nc", "f8434b4022f5b2c862f0ff2854d5b3f5f2a7fb96"),),
        published_readers.read_pereira2018,
    ),
    "blank2014": Dataset(
        "fMRI: 1,317 scans during 8 spoken stories; 12 language regions in each of 5 subjects.",
        "Blank, Kanwisher and Fedorenko (2014). A functional dissociation between language and multiple-demand "
        "systems revealed in patterns of BOLD signal fluctuations. Journal of Neurophysiology 112(5), 1105-1118.",
        f"The stories are {_STORIES_LICENCE}. {_UNSTATED}",
        (RemoteFile(_BRAINSCORE, "assy_Blank2014_fROI.nc", "af1e868821b897cb1684e4c8dcd33977121ef552"),),
        published_readers.read_blank2014,
    ),
    "futrell2018": Dataset(
        "Self-paced reading: 10,256 words in 10 stories; 180 readers. Brain-Score's 2022 copy of Natural Stories.",
        _STORIES_CITATION,
        _STORIES_LICENCE,
        (RemoteFile(_BRAINSCORE, "assy_Futrell2018.nc", "381ccc8038fbdb31235b5f3e1d350f359b5e287f"),),
        published_readers.read_futrell2018,
    ),
    "fedorenko2016": Dataset(
        "ECoG: 416 words in 52 sentences; 97 language electrodes of 5 patients.",
        "Fedorenko, Scott, Brunner, Coon, Pritchett, Schalk and Kanwisher (2016). Neural correlate of the "
        "construction of sentence meaning. PNAS 113(41), E6256-E6262.",
        _UNSTATED,
        (RemoteFile(_BRAINSCORE, "assy_Fedorenko2016_language.nc", "2966b6d78e972a72068aa6907377483f427e8d9a"),),
        published_readers.read_fedorenko2016,
    ),
    "tuckute2024": Dataset(
        "fMRI: 1,000 separate sentences; the left language network's response, averaged over 5 subjects.",
        "Tuckute, Sathe, Srikant, Taliaferro, Wang, Schrimpf, Kay and Fedorenko (2024). Driving and suppressing "
        "the human language network using large language models. Nature Human Behaviour 8.",
        _UNSTATED,
        (RemoteFile(_BRAINSCORE, "assy_Tuckute2024_language.nc", "5c8fc7f3e24cc1af5f5296459377b638b6492641"),),
        published_readers.read_tuckute2024,
    ),
    "naturalstories": Dataset(
        "Self-paced reading: each reader's times from the Natural Stories corpus's own corrected release (92 MB).",
        _STORIES_CITATION,
        _STORIES_LICENCE,
        (_STORY_WORDS, RemoteFile(_STORIES, "processed_RTs.tsv", "1424db97ff998e86090ad3d05e680043b96fff9b", True)),
        published_readers.read_natural_stories,
    ),
    "naturalstories-means": Dataset(
        "Self-paced reading: the mean time for each of the 10,256 words, from the same release.",
        _STORIES_CITATION,
        _STORIES_LICENCE,
        (
            _STORY_WORDS,
            RemoteFile(_STORIES, "processed_wordinfo.tsv", "2b883c226a88b1406180b5e4a93f8a0edb5b6330", True),
        ),
        published_readers.read_natural_stories_means,
    ),
}
