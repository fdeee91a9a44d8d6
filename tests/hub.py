"""A read-only stand-in for the Hub, on loopback."""

import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlparse(self.path)
        self.server.requests.append(f"{self.command} {url.path}")
        route = r"/(?:api/)?(?:datasets/|models/)?([^/]+/[^/]+)(?:/(resolve|tree|revision|paths-info)/[^/]+/?(.*))?"
        match = re.fullmatch(route, unquote(url.path))
        if not match or match[1] not in self.server.repositories:
            return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        folder, action, name = self.server.repositories[match[1]], match[2], match[3] or ""
        entries = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
        if name and name not in entries:
            return self.reply(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        if action == "resolve":
            return self.send_file(entries[name].read_bytes())
        if action == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            listed = [key for key in entries if (key.startswith(name) if deep else key.rpartition("/")[0] == name)]
            answer = [describe(key, entries[key]) for key in listed if key != name]
        elif action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            answer = [describe(key, entries[key]) for key in asked if key in entries]
        else:
            files = [{"rfilename": key} for key, path in entries.items() if path.is_file()]
            answer = {"id": match[1], "sha": COMMIT, "siblings": files}
        return self.reply(200, json.dumps(answer).encode())

    do_HEAD = do_POST = do_GET  # noqa: N815

    def send_file(self, data):
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(200, data, headers)
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        return self.reply(206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"})

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def describe(name, path):
    kind = "file" if path.is_file() else "directory"
    return {"type": kind, "path": name, "size": path.stat().st_size, "oid": hashlib.sha1(name.encode()).hexdigest()}


@contextmanager
def stand_in(repositories, home):
    """Serve folders by id. Yield the environment that sends a process here, and the list of its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.requests = repositories, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(home / "hub-home")}
        switches = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        try:
            yield os.environ | settings | switches | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}, server.requests
        finally:
            server.shutdown()
