"""A stand-in for the Hugging Face hub on loopback, which serves local folders and records what was fetched."""

import contextlib
import hashlib
import http.server
import json
import re
import sys
import threading
from urllib.parse import unquote, urlparse

import huggingface_hub.constants
import huggingface_hub.utils


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        path = unquote(urlparse(self.path).path)
        match = re.fullmatch(r"(?:/api/\w+|/datasets)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        repository, action, revision, name = match.groups() if match else (None,) * 4
        if repository not in self.server.repositories:
            return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        folders = self.server.repositories[repository]
        commits = {hashlib.sha1(each.encode()).hexdigest(): each for each in folders}
        revision = commits.get(revision, revision or "main")
        if revision not in folders:
            return self.reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        commit, folder = hashlib.sha1(revision.encode()).hexdigest(), folders[revision]
        files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        if action == "resolve":
            if self.command == "GET":
                self.server.fetched.append(name)
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[name]).hexdigest()}
            return self.reply(200, files[name], headers)
        if action == "tree":
            body = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
        else:
            body = {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def reply(self, status, body, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve(repositories, home):
    """`repositories` is {id: {revision: folder}}. Yields the server and the environment that points a process at it."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.fetched = repositories, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield server, {"HF_ENDPOINT": address, "HF_HOME": str(home), "HF_HUB_DISABLE_TELEMETRY": "1"}
        finally:
            server.shutdown()


def redirect(environment, monkeypatch):
    """Points this process at the server. The library read its environment when it was imported."""
    address, constants = environment["HF_ENDPOINT"], huggingface_hub.constants
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", environment["HF_HOME"] + "/hub")
    monkeypatch.setattr(sys.modules["huggingface_hub.utils.tqdm"], "HF_HUB_DISABLE_PROGRESS_BARS", True)
