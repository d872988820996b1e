"""The flags that `lags` and `decode` share: a recording, word vectors and a protocol."""

from pathlib import Path
from typing import Any

from jaxalign import ecog
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError

_RECORDING = (
    "simulated, podcast (a 4.7 GB download), a BIDS folder like that dataset's, a .fif file, or an array as "
    "FILE or FILE:KEY."
)
_FILE_OPTIONS = {
    "transcript": (None, "A table of words and onsets, or a TextGrid. A BIDS folder has its own."),
    "word_column": ("word", "The transcript's words."),
    "onset_column": (None, "Its onsets, in seconds from the first sample. Default: start, onset, start_time or time."),
    "electrodes": (None, "A table with a row for each of an array's electrodes: name, and subject, status or x."),
}


def define(values: Flags) -> None:
    values.add_string("recording", _RECORDING, required=True)
    values.add_string("out", "The folder to write to, and to resume from.", required=True)
    for name, (default, meaning) in _FILE_OPTIONS.items():
        values.add_string(name, meaning, default=default)
    values.add_float("rate", "An array's sampling rate, in Hz.")
    values.add_list("subjects", "Some of a BIDS folder's subjects. Default: all.", default=[])
    values.add_list("exclude", "Electrodes to leave out, as SUBJECT:NAME, or NAME if no subjects.", default=[])

    values.add_string("glove", "Use static vectors from this text file.")
    values.add_string("model", f"Use contextual vectors. {shared.MODEL_HELP}")
    values.add_integer("layer", "The model's layer; 0 is the embedding, -1 the top.", default=-1)
    values.add_integer("stride", "How far the model's window slides, in tokens.")
    values.add_list("vectors", "Use these arrays, with a row for each of the transcript's.", default=[])
    values.add_switch("arbitrary", "Use a random vector for each word type.", default=False)

    protocols = "train_only (the default), goldstein2022, or quick (the default for the simulated recording)."
    values.add_string("protocol", protocols)
    values.add_integer("surrogates", "The most for one electrode's test. Default: 5000.")
    values.add_float("fdr", "The false discovery rate over electrodes. Default: 0.01.")
    values.add_integer("seed", "Of everything that is drawn at random. Default: 0.")
    shared.define_progress(values)


def say_written(values: Flags, what: str) -> None:
    from jaxalign.ecog.output_folder import EARLIER  # pandas would slow down --help

    print(f"\nWrote {what} to {values.out}")
    if (earlier := Path(values.out, EARLIER)).exists():
        print(f"Those of other runs into this folder are kept in {earlier}")


def arguments(values: Flags, settings: dict[str, Any], label_column: str | None = None) -> dict[str, Any]:
    """For `lagged_encoding` or `decode`. The flags are checked before JAX is imported or the recording is read."""
    from jaxalign.ecog.protocols import SIMULATED, choose_protocol  # these would slow down --help
    from jaxalign.io.arrays import open_array

    demonstration = values.recording == SIMULATED
    settings = settings | shared.options(values, "surrogates", "fdr", "seed")
    changes = {name: value for name, value in settings.items() if value is not None}
    choose_protocol(values.protocol, changes, demonstration)
    asked = values.glove or values.model or values.vectors or values.arbitrary
    if not asked and not demonstration:
        raise InputError("there are no word vectors to use: give --glove, --model, --vectors or --arbitrary")
    for name in ("layer", "stride"):
        if values[name].present and not values.model:
            raise InputError(f"--{name} applies only with --model")
    if Path(values.out).exists() and not Path(values.out).is_dir():
        raise InputError(f"--out must be a folder, and {values.out} is a file")
    shared.check_exists(values, "glove", "vectors", "transcript", "electrodes")
    if Path(values.recording).suffix:  # without one, it may be a recording's name
        shared.check_exists(values, "recording")
    names = [Path(name).name for name in values.vectors]
    names = names if len(set(names)) == len(names) else values.vectors
    vectors = dict(zip(names, map(open_array, values.vectors), strict=True))

    loading = shared.options(values, *_FILE_OPTIONS, "rate", "subjects", "exclude", "progress")
    recording = ecog.load_recording(values.recording, label_column=label_column, **loading)

    targets = ecog.Targets(
        values.glove or None, values.model or None, values.layer, values.stride, vectors, values.arbitrary
    )
    options = shared.options(values, "protocol", "out", "progress")
    return {"recording": recording, "targets": targets if asked else None, **options, **changes}
