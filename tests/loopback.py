"""A file server on this machine, which sends parts of files and also answers as a Hugging Face hub would."""

import json
import re
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

USER, SECRET = "reader", "open/sesame"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += len(body)
            self.wfile.write(body)

    def allowed(self, query):
        basic = f"Basic {b64encode(f'{USER}:{SECRET}'.encode()).decode()}"
        return self.headers["Authorization"] == basic or parse_qs(query).get("token") == [SECRET]

    def entry(self, path):
        kind = "directory" if path.is_dir() else "file"
        name = path.relative_to(self.server.root).as_posix()
        return {"type": kind, "path": name, "size": path.stat().st_size, "oid": name}

    def hub(self, action, name, query):
        folder = self.server.root / name.strip("/")
        if action != "tree":
            return self.reply(200, json.dumps({"id": "lab/flows", "sha": "0" * 40}).encode())
        if not folder.is_dir():
            return self.reply(404, X_Error_Code="EntryNotFound")
        found = folder.rglob("*") if "recursive=true" in query.lower() else folder.iterdir()
        return self.reply(200, json.dumps([self.entry(path) for path in found]).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        asked = json.loads(body) if body.startswith("{") else parse_qs(body)
        paths = [self.server.root / name for name in asked["paths"]]
        self.reply(200, json.dumps([self.entry(path) for path in paths if path.exists()]).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        name = unquote(url.path)
        if self.server.broken:
            return self.reply(500)
        if match := re.fullmatch(r"/api/datasets/lab/flows(?:/(\w+)/main)?(.*)", name):
            return self.hub(match[1], match[2], url.query)
        if name.startswith("/private") and not self.allowed(url.query):
            return self.reply(401)
        path = self.server.root / re.sub(r"^/(private|datasets/lab/flows/resolve/main)?", "", name).strip("/")
        if path.is_dir():
            if not name.endswith("/"):
                return self.reply(301, Location=f"{url.path}/?{url.query}".rstrip("?"))
            links = "".join(f'<a href="{p.name}{"/" * p.is_dir()}">{p.name}</a>' for p in path.iterdir())
            return self.reply(200, links.encode(), Content_Type="text/html")
        if not path.exists():
            return self.reply(404)
        body = path.read_bytes()
        if not (part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            return self.reply(200, body, Accept_Ranges="bytes")
        first, last = int(part[1]), min(int(part[2]), len(body) - 1)
        return self.reply(206, body[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(body)}")

    do_HEAD = do_GET


@contextmanager
def serving(root):
    """Serve a folder at `/`, with credentials at `/private`, and as the hub's dataset `lab/flows`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.root, server.sent, server.broken = root, 0, False
        server.host = f"127.0.0.1:{server.server_port}"
        # A client that has read enough hangs up.
        server.handle_error = lambda *_: None
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
