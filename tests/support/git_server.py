"""Repositories for tests, and a server on loopback that has git itself answer for them."""

import base64
import contextlib
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder, files):
    """Its branch `main` has one commit, with these files."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for words in (["init", "-b", "main"], ["add", "--force", "."], ["commit", "-m", "Start"]):
        git(folder, *words)
    return folder


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.host, server.seen = f"127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", headers=()):
        self.server.seen.append(self.path)
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def git_server(root, login=None):
    class Backend(Handler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
                return self.answer(401, headers=[("WWW-Authenticate", "Basic")])
            path, _, query = self.path.partition("?")
            variables = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1"}
            variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
            variables |= {"CONTENT_TYPE": self.headers["Content-Type"] or "", "REMOTE_USER": "test"}
            said = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
            head, _, reply = said.partition(b"\r\n\r\n")
            return self.answer(200, reply, [line.split(": ", 1) for line in head.decode().split("\r\n")])

        do_POST = do_GET

    return serving(Backend)
