"""Serves the page on localhost. Coding agents can reach that too, so all data needs the token of a link."""

import hmac
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.page_address import HOST
from wf_defs.page import document
from wf_defs.page.api import CHANGES, READS, Api
from wf_resources.errors import UsageError, WfError
from wf_resources.values import Json, decode, encode

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
_LOCAL_NAMES = (HOST, "localhost", "[::1]")


class Server:
    """It listens from the moment that it is made."""

    def __init__(self, root: Path, port: int) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise UsageError(f"Port {port} is not free ({error.strerror}). Choose another with --port.") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._storage, self._token = open_storage(root), secrets.token_urlsafe(24)
        self._tokens = self._token, self._storage.journal.link_token
        self._api = Api(root, self._storage)
        self.port = self._socket.getsockname()[1]
        # A browser sends no fragment, so the token reaches no log.
        self.link = f"http://{HOST}:{self.port}/#token={self._token}"
        routes = [Route("/", self._page), Route("/api/{name}", self._answer, methods=["GET", "POST"])]
        config = uvicorn.Config(Starlette(routes=routes), log_level="warning", ws="none", timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Serves until a signal comes, or `stop` is called."""
        with self._storage, self._socket, ThreadPoolExecutor(1) as aside:
            # It is what most people open first. If it cannot be read, the page will say so.
            aside.submit(self._api.run, {"run": "latest"})
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    async def _page(self, request: Request) -> Response:
        if not _is_local(request):
            return _json({"error": "This page is served to localhost only."}, 403)
        policy = {"Content-Security-Policy": f"{document.policy(served=True)}; frame-ancestors 'none'"}
        return HTMLResponse(document.beginning("wf", served=True) + document.END, headers=_HEADERS | policy)

    async def _answer(self, request: Request) -> Response:
        if not _is_local(request):
            return _json({"error": "Only wf's own page, on localhost, is answered."}, 403)
        given = request.headers.get("authorization", "").encode()
        if not any(hmac.compare_digest(given, f"Bearer {token}".encode()) for token in self._tokens):
            return _json({"error": "Open the link that `wf view` or `wf ui` printed when it started."}, 401)
        name, is_change = request.path_params["name"], request.method == "POST"
        if name not in (CHANGES if is_change else READS):
            return _json({"error": "There is no such address."}, 404)
        try:
            asked = decode(await request.body()) if is_change else dict(request.query_params)
            return _json(await run_in_threadpool(getattr(self._api, name), asked))
        except WfError as error:
            return _json({"error": str(error)}, 400)
        except (KeyError, TypeError, ValueError) as error:
            return _json({"error": f"The request cannot be answered: {error!r}."}, 400)


def _is_local(request: Request) -> bool:
    """Another site can point its own name at this address. The port may differ, as through an SSH tunnel."""
    host = request.headers.get("host", "")
    return host.rsplit(":", 1)[0] in _LOCAL_NAMES and request.headers.get("origin") in (None, f"http://{host}")


def _json(value: Json, status: int = 200) -> Response:
    return Response(encode(value), status, _HEADERS, "application/json")
