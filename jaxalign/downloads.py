"""Data files: found in the data folder or in Brain-Score's cache, or downloaded, and checksummed if they can be."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from jaxalign.errors import InputError
from jaxalign.files import atomic, sole_writer
from jaxalign.progress import Progress, progress_bar

_TIMEOUT_SECONDS = 30
_MEGABYTE = 10**6


@dataclasses.dataclass(frozen=True)
class RemoteFile:
    base_url: str
    name: str
    sha1: str = ""
    git_blob: bool = False  # `sha1` is git's name for the file, which hashes a header before the contents
    sha256: str = ""  # checked in place of `sha1`, where the publisher gives it
    folder: str = ""  # within the data folder

    @property
    def path(self) -> Path:
        return data_folder() / self.folder / self.name

    def is_at(self, path: Path) -> bool:
        if not path.is_file():
            return False
        header = f"blob {path.stat().st_size}\0".encode() if self.git_blob else b""
        with path.open("rb") as file:
            if self.sha256:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
            return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest() == self.sha1


def data_folder() -> Path:
    """Where downloads are kept. `JAXALIGN_DATA` moves it."""
    return Path(os.environ.get("JAXALIGN_DATA") or platformdirs.user_data_dir("jaxalign")).expanduser()


def local_copy(file: RemoteFile) -> Path | None:
    brainscore = Path(os.environ.get("BRAINIO_HOME") or "~/.brainio").expanduser() / file.sha1
    return next((path for path in (file.path, brainscore / file.name) if file.is_at(path)), None)


def fetch_file(file: RemoteFile, progress: Progress = True) -> Path:
    """The path of a verified copy. `JAXALIGN_MIRROR` is a URL to download from in place of the publisher's."""
    if copy := local_copy(file):
        return copy
    path = file.path
    url = _url(file.base_url, file.name)
    remedy = f"try again, or put the file at {path}"
    if path.exists():
        remedy += " (the one there has a wrong checksum)"
    with sole_writer(path), atomic(path) as draft:
        _download(url, draft, remedy, progress)
        if not file.is_at(draft):
            raise InputError(f"{url} arrived with a wrong checksum and was discarded: {remedy}")
    return path


def fetch_once(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, which `write` makes unless it is there. For files whose publisher lists no checksum."""
    if not path.exists():
        with sole_writer(path):
            if not path.exists():
                with atomic(path) as draft:
                    write(draft)
    return path


def fetch_unlisted(base_url: str, name: str, path: Path) -> Path:
    """A file with no checksum, of which only the length is checked as it arrives."""
    remedy = f"try again where there is a network, or put the file at {path}"
    return fetch_once(path, lambda draft: _download(_url(base_url, name), draft, remedy, progress=False))


def _url(base_url: str, name: str) -> str:
    return f"{(os.environ.get('JAXALIGN_MIRROR') or base_url).rstrip('/')}/{name}"


@functools.cache
def _session() -> Any:
    """Among thousands of books, a connection is worth keeping and a busy server worth asking again."""
    import requests.adapters

    retry = requests.adapters.Retry(
        4, connect=0, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return session


def _download(url: str, path: Path, remedy: str, progress: Progress) -> None:
    import requests  # slow to import, and most commands download nothing

    try:
        with _session().get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            megabytes = int(response.headers.get("Content-Length", 0)) // _MEGABYTE
            with path.open("wb") as file, progress_bar("Downloading", megabytes, "MB", progress) as bar:
                for chunk in response.iter_content(_MEGABYTE):
                    file.write(chunk)
                    bar.update(response.raw.tell() // _MEGABYTE - bar.n)  # as sent, which may be compressed
    except requests.HTTPError as error:
        raise InputError(f"{url} was refused ({str(error).partition(' for url')[0]}): {remedy}") from error
    except requests.RequestException as error:
        problem = "broke off" if path.exists() else "could not start"
        raise InputError(f"the download of {url} {problem} ({type(error).__name__}): {remedy}") from error
