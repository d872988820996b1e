"""From a model's name to a folder of its files, downloading only those that are needed."""

from pathlib import Path

from jaxalign.errors import InputError, first_line
from jaxalign.models.tokenizer import TOKENIZER_FILES
from jaxalign.models.weight_files import WEIGHT_FILES, weight_files


def locate(name: str, *, weights: bool = True) -> Path:
    """The folder for a local path, a hub id, or `id@revision`."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    patterns = ["config.json", *TOKENIZER_FILES]
    if not weights:
        return download(name, patterns)
    for file in WEIGHT_FILES:
        folder = download(name, [*patterns, file, f"{file}.index.json"])
        if files := weight_files(folder):
            if not all(shard.exists() for shard in files):  # only the index knows their names
                download(f"{name.partition('@')[0]}@{folder.name}", [shard.name for shard in files])
            break
    return folder


def resolve_commit(name: str) -> str | None:
    """The commit that a hub id or `id@revision` points to: with no network, as last seen. None for a folder.

    >>> resolve_commit("tiny-gpt2") is None
    True
    """
    if Path(name).expanduser().is_dir():
        return None
    return download(name, ["config.json"]).name  # the hub's cache names each snapshot by its commit


def download(name: str, patterns: list[str], kind: str = "model") -> Path:
    """The files of a hub repository that match `patterns`. With no network, those already in the hub's cache."""
    from huggingface_hub import errors, snapshot_download  # a local folder should not wait for an HTTP client

    repository, _, revision = name.partition("@")
    try:
        return Path(snapshot_download(repository, repo_type=kind, revision=revision or None, allow_patterns=patterns))
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repository} has no revision {revision!r}") from error
    except errors.GatedRepoError as error:
        raise InputError(f"{repository} is gated: accept its terms on the hub and set HF_TOKEN") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(f"unknown {kind} {name!r}: it is neither a folder nor on the Hugging Face hub") from error
    except errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"cannot get {name!r}: it is not a folder or in the cache, and the Hugging Face hub is unreachable or "
            "refused it"
        ) from error
    except Exception as error:  # the HTTP client's own types, for a download that breaks off
        raise InputError(f"downloading {name} failed; try again ({first_line(error)})") from error
