"""Stand-ins on loopback for the Hugging Face hub and for a storage bucket. They serve local folders.

The hub's routes, headers and redirects follow huggingface_hub's own client. Its Xet protocol is not imitated.
"""

import contextlib
import hashlib
import http.server
import json
import re
import sys
import threading
import types
from pathlib import PurePosixPath
from urllib.parse import parse_qs, quote, unquote, urlparse

import huggingface_hub.constants
import huggingface_hub.utils

_API = re.compile(r"/api/(?:models|datasets)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
_RESOLVE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")
_CACHED = re.compile(r"/api/resolve-cache/(?:models|datasets)/([^/]+/[^/]+)/()([^/]+)/(.+)")
_LARGE = (".parquet", ".bin", ".safetensors", ".gz", ".bz2", ".xz")  # kept in LFS, by the hub's default attributes
_PAGE = 25  # entries of a listing; the hub's pages have 1,000


def commit_of(revision):
    return revision if re.fullmatch(r"[0-9a-f]{40}", revision) else hashlib.sha1(revision.encode()).hexdigest()


def _entry(folder, name):
    if (folder / name).is_dir():
        return {"type": "directory", "path": name, "size": 0, "oid": commit_of(name)}
    data = (folder / name).read_bytes()
    entry = {"type": "file", "path": name, "size": len(data)}
    entry["oid"] = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    if name.endswith(_LARGE):
        entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
    return entry


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def send_file(self, file, name, headers):
        data, status = file.read_bytes(), 200
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
            headers = headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            data, status = data[first : last + 1], 206
        if self.command == "GET":
            self.server.state.fetched.append(name)
            self.server.state.sizes.append(len(data))
        self.reply(status, data, headers | {"Accept-Ranges": "bytes"})

    def reply(self, status, body, headers):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), headers | {"Content-Type": "application/json"}
        self.send_response(status)
        for key, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Storage(_Handler):
    """Another host: the hub's large files under /lfs/, and the bucket's under their own names."""

    def do_GET(self):
        state, name = self.server.state, unquote(urlparse(self.path).path)[1:]
        if name in state.large:
            return self.send_file(*state.large[name], {})
        if state.busy:
            return self.reply(state.busy.pop(), b"", {})
        if not (state.bucket and (state.bucket / name).is_file()):
            return self.reply(404, b"<?xml version='1.0'?><Error><Code>NoSuchKey</Code></Error>", {})
        return self.send_file(state.bucket / name, name, {})


class _Hub(_Handler):
    def do_POST(self):
        self.do_GET()

    def do_GET(self):
        state, url = self.server.state, urlparse(self.path)
        query = parse_qs(url.query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        match = _CACHED.fullmatch(url.path) or _API.fullmatch(url.path) or _RESOLVE.fullmatch(url.path)
        if not match or match[1] not in state.repositories:
            return self.reply(404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"})
        repository, action, revision, name = match[1], match[2], unquote(match[3] or "main"), unquote(match[4] or "")
        folders = state.repositories[repository]
        if isinstance(folders.get(revision), str):  # a branch that points at another revision
            revision = folders[revision]
        revision = {commit_of(each): each for each in folders}.get(revision, revision)
        if revision not in folders:
            return self.reply(404, {"error": "Invalid rev id"}, {"X-Error-Code": "RevisionNotFound"})
        commit, folder = commit_of(revision), folders[revision]
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
        if action in (None, "revision"):
            files = [{"rfilename": each} for each in names if (folder / each).is_file()]
            return self.reply(200, {"id": repository, "sha": commit, "siblings": files}, {})
        if action == "paths-info":
            return self.reply(200, [_entry(folder, each) for each in query["paths"] if each in names], {})
        if (name and name not in names) or (action == "tree") != (folder / name).is_dir():
            return self.reply(404, b"Entry not found", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if action == "tree":
            return self.send_listing(folder, name, names, url.path, query)
        entry, headers = _entry(folder, name), {"X-Repo-Commit": commit}
        if lfs := entry.get("lfs"):
            state.large[f"lfs/{lfs['oid']}/{name}"] = folder / name, name
            headers |= {"X-Linked-ETag": f'"{lfs["oid"]}"', "X-Linked-Size": str(lfs["size"])}
            return self.reply(302, b"Found", headers | {"Location": f"{state.storage}/lfs/{lfs['oid']}/{quote(name)}"})
        if action == "resolve":
            kind = "datasets" if url.path.startswith("/datasets/") else "models"
            place = f"/api/resolve-cache/{kind}/{repository}/{commit}/{quote(name, safe='')}"
            return self.reply(307, b"Temporary Redirect", headers | {"Location": place})
        return self.send_file(folder / name, name, headers | {"ETag": f'"{entry["oid"]}"'})

    def send_listing(self, folder, under, names, path, query):
        recursive, start = query.get("recursive", ["false"])[0].lower(), int(query.get("cursor", [0])[0])
        depth = None if recursive == "true" else 1
        names = [each for each in names if PurePosixPath(under) in PurePosixPath(each).parents[:depth]]
        following = f"{self.server.state.address}{path}?recursive={recursive}&cursor={start + _PAGE}"
        headers = {"Link": f'<{following}>; rel="next"'} if start + _PAGE < len(names) else {}
        self.reply(200, [_entry(folder, each) for each in names[start : start + _PAGE]], headers)


@contextlib.contextmanager
def _listening(handler, state):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.state = state
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def serve(repositories, home, bucket=None):
    """`repositories` is {id: {revision: folder}}. Yields the servers' state, and the environment that points at them.

    The state's `fetched` and `sizes` list what was sent, its `busy` holds statuses for the bucket to answer with
    first, and its `stop` takes the network away.
    """
    state = types.SimpleNamespace(repositories=repositories, bucket=bucket, large={}, fetched=[], sizes=[], busy=[])
    with contextlib.ExitStack() as servers:
        state.address, state.storage = (servers.enter_context(_listening(each, state)) for each in (_Hub, _Storage))
        state.stop = servers.close
        environment = {"HF_ENDPOINT": state.address, "HF_HOME": str(home), "HF_HUB_DISABLE_TELEMETRY": "1"}
        yield state, environment | {"JAXALIGN_MIRROR": state.storage}


def redirect(environment, monkeypatch):
    """Points this process at the servers. The library read its environment when it was imported."""
    address, constants = environment["HF_ENDPOINT"], huggingface_hub.constants
    monkeypatch.setenv("JAXALIGN_MIRROR", environment["JAXALIGN_MIRROR"])
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", environment["HF_HOME"] + "/hub")
    monkeypatch.setattr(sys.modules["huggingface_hub.utils.tqdm"], "HF_HUB_DISABLE_PROGRESS_BARS", True)
