"""A plain HTTP server on loopback, for webhooks and MCP."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def json_server(answer):
    """`answer(headers, value)` gives the status, the JSON or bytes to send back, and further headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, value, headers = answer(
                self.headers, json.loads(self.rfile.read(int(self.headers["content-length"])))
            )
            content = value if isinstance(value, bytes) else json.dumps(value).encode()
            self.send_response(status)
            for name, text in {"content-type": "application/json", "content-length": len(content), **headers}.items():
                self.send_header(name, str(text))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
