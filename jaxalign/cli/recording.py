"""The flags that `lags` and `decode` share: a recording, word vectors and a protocol."""

from pathlib import Path
from typing import Any

from absl import flags

from jaxalign import ecog
from jaxalign.cli import shared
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


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("recording", None, _RECORDING, required=True, flag_values=values)
    flags.DEFINE_string("out", None, "The folder to write to, and to resume from.", required=True, flag_values=values)
    for name, (default, meaning) in _FILE_OPTIONS.items():
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    flags.DEFINE_float("rate", None, "An array's sampling rate, in Hz.", flag_values=values)
    flags.DEFINE_list("subjects", [], "Some of a BIDS folder's subjects. Default: all.", flag_values=values)
    flags.DEFINE_list(
        "exclude", [], "Electrodes to leave out, as SUBJECT:NAME, or NAME if no subjects.", flag_values=values
    )

    flags.DEFINE_string("glove", None, "Use static vectors from this text file.", flag_values=values)
    flags.DEFINE_string("model", None, f"Use contextual vectors. {shared.MODEL_HELP}", flag_values=values)
    flags.DEFINE_integer("layer", -1, "The model's layer; 0 is the embedding, -1 the top.", flag_values=values)
    flags.DEFINE_integer("stride", None, "How far the model's window slides, in tokens.", flag_values=values)
    flags.DEFINE_list("vectors", [], "Use these arrays, with a row for each of the transcript's.", flag_values=values)
    flags.DEFINE_bool("arbitrary", False, "Use a random vector for each word type.", flag_values=values)

    protocols = "train_only (the default), goldstein2022, or quick (the default for the simulated recording)."
    flags.DEFINE_string("protocol", None, protocols, flag_values=values)
    flags.DEFINE_integer("surrogates", None, "The most for one electrode's test. Default: 5000.", flag_values=values)
    flags.DEFINE_float("fdr", None, "The false discovery rate over electrodes. Default: 0.01.", flag_values=values)
    flags.DEFINE_integer("seed", None, "Of everything that is drawn at random. Default: 0.", flag_values=values)
    shared.define_progress(values)


def say_written(values: flags.FlagValues, what: str) -> None:
    from jaxalign.ecog.output_folder import EARLIER  # pandas would slow down --help

    print(f"\nWrote {what} to {values.out}")
    if (earlier := Path(values.out, EARLIER)).exists():
        print(f"Those of other runs into this folder are kept in {earlier}")


def arguments(values: flags.FlagValues, settings: dict[str, Any], label_column: str | None = None) -> dict[str, Any]:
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
