"""jaxalign's own model folder: the architecture as JSON, the tokenizer, and the parameters in Orbax.

A training run keeps such folders, named by step, on three shelves: `latest`, `best` and `milestones`.
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jaxalign.errors import InputError, first_line
from jaxalign.files import atomic, read_json, write_json
from jaxalign.models.architecture import Architecture
from jaxalign.models.flax_model import FlaxModel
from jaxalign.models.placement import placer
from jaxalign.models.tokenizer import read_tokenizer
from jaxalign.models.transformer import parameter_shapes

MANIFEST = "jaxalign_model.json"
RUN_MANIFEST = "jaxalign_run.json"
FORMAT_VERSION = 1


def save_model(model: FlaxModel, folder: Path) -> None:
    with atomic(folder) as draft:
        write_model(model, draft)


def write_model(model: FlaxModel, draft: Path) -> None:
    """`save_model` for a caller who adds files before the folder takes its place."""
    draft.mkdir()
    write_json(draft / MANIFEST, {"version": FORMAT_VERSION, "architecture": model.architecture.as_stored()})
    model.tokenizer.save(draft)
    save_arrays(model.params, draft / "params")


def restore_model(folder: Path, name: str) -> FlaxModel:
    architecture = Architecture(**read_versioned(folder / MANIFEST, FORMAT_VERSION)["architecture"])
    params = restore_arrays(
        folder / "params", unflatten_dict(dict.fromkeys(parameter_shapes(architecture), 0), sep="/")
    )
    place = placer(sum(array.nbytes for array in jax.tree.leaves(params)))
    return FlaxModel(name, architecture, jax.tree.map(place, params), read_tokenizer(folder, architecture.family))


def read_versioned(manifest: Path, newest: int) -> dict[str, Any]:
    content = read_json(manifest)
    if content["version"] > newest:
        raise InputError(f"{manifest.parent} has format version {content['version']}: upgrade jaxalign to read it")
    return content


def save_arrays(tree: Any, folder: Path) -> None:
    _checkpointer().save(folder.absolute(), jax.device_get(tree))


def restore_arrays(folder: Path, like: Any) -> Any:
    """NumPy arrays, in a tree of the same structure as `like`."""
    import orbax.checkpoint as ocp

    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), like)
    try:
        return _checkpointer().restore(folder.absolute(), item=like, restore_args=as_numpy)
    except Exception as error:  # Orbax wraps its storage errors in the bare class
        raise InputError(f"the arrays in {folder} are damaged: {first_line(error)[:120]}") from error


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and Hugging Face's safetensors need none of it

    # Every host holds whole arrays, so one reads or writes without waiting for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    # Weights barely compress, and trying costs seconds.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def step_folder(shelf: Path, step: int) -> Path:
    return shelf / f"step-{step:09d}"


def shelved(shelf: Path) -> dict[int, Path]:
    """The checkpoints on one shelf of a run, in order of step."""
    steps = {folder.name.removeprefix("step-"): folder for folder in shelf.glob("step-*")}
    return dict(sorted((int(step), folder) for step, folder in steps.items() if step.isdecimal()))


def model_folder(folder: Path) -> Path:
    """For a training run, its best checkpoint; for `RUN/best` or `RUN/latest`, that one; otherwise `folder`."""
    shelf = folder / "best" if (folder / RUN_MANIFEST).exists() else folder
    if shelf.name not in ("best", "latest", "milestones") or not (shelf.absolute().parent / RUN_MANIFEST).exists():
        return folder
    checkpoints = list(shelved(shelf).values())
    if not checkpoints:
        raise InputError(f"{shelf} holds no checkpoint yet")
    if shelf.name == "milestones":
        raise InputError(f"{shelf} holds several models: name one, such as {checkpoints[-1]}")
    if checkpoints[-1] == step_folder(shelf, 0):
        raise InputError(f"{shelf} holds only the untrained weights of step 0: the run diverged or has not got further")
    return checkpoints[-1]
