"""HTTP to one server, for calls and for batches. aiohttp's exceptions end here."""

import json
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import IO, NoReturn, cast

import aiohttp
from yarl import URL

from wf_resources.errors import ProviderUnusable, StepError
from wf_resources.outbound import find_proxy, trusted
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.settings import HostedSettings, public_url
from wf_resources.providers.hosted.wires import WIRES
from wf_resources.secrets import Secrets
from wf_resources.secrets.commands import Headers, KeyCommand
from wf_resources.values import Json, decode, encode, map_text, well_formed

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 60
_BATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=600)
_MOST_REDIRECTS = 3
_LARGEST_RESPONSE_MB = 64
_LONGEST_PAGE = 100_000
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

_MakeBody = Callable[[], bytes | aiohttp.FormData | None]


class Endpoint:
    """Raises ProviderUnusable if the settings cannot make a request."""

    def __init__(self, name: str, settings: HostedSettings, secrets: Secrets) -> None:
        self._name = name
        self._secrets = secrets
        for text in settings.secret_texts():
            secrets.add_credential(self.expand(text))
        base = self._base_url(settings)
        self.address = secrets.mask_text(public_url(str(base)))
        own = WIRES[settings.wire].route
        # People paste the whole address, and add a /v1 that the route has already.
        path = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix(f"/{own}")
        path = path.removesuffix("/v1") if own.startswith("v1/") else path
        self.base = base.with_user(None).with_path(path, keep_query=True)
        self._urls = {route: self.url(route) for route in (own, "embeddings")}
        # Given with each request: the session's own headers would also go to a proxy, outside the tunnel.
        self._headers = self._make_headers(settings, base)
        self._proxy = self._proxy_url(base)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=self._trust() if base.scheme == "https" else True, socket_factory=_probing_socket
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def url(self, route: str) -> URL:
        return self.base.with_path(f"{self.base.path.rstrip('/')}/{route}", keep_query=True)

    async def post(self, route: str, body: Json) -> dict[str, Json]:
        """Makes a call, whose time the caller limits. Like each method that sends, it raises Fault."""
        data = encode(body)
        async with self._response("POST", self._urls[route], lambda: data, self._session.timeout) as response:
            answer = _parse(await _read(response))
        # Some servers send the status before the call fails.
        self._check(response, answer)
        return cast(dict[str, Json], answer)

    async def request(self, method: str, url: URL, data: bytes | None = None) -> Json:
        async with self._response(method, url, lambda: data) as response:
            return _parse(await _read(response))

    async def upload(self, url: URL, fields: Mapping[str, str], name: str, file: IO[bytes]) -> Json:
        def form() -> aiohttp.FormData:
            # aiohttp closes the file that it has sent.
            copy = copies.enter_context(os.fdopen(os.dup(file.fileno()), "rb"))
            copy.seek(0)
            made = aiohttp.FormData(dict(fields))
            made.add_field("file", copy, filename=name, content_type="application/octet-stream")
            return made

        file.flush()
        with ExitStack() as copies:
            async with self._response("POST", url, form) as response:
                return _parse(await _read(response))

    async def json_lines(self, url: URL) -> AsyncIterator[Json]:
        async with self._response("GET", url, lambda: None) as response:
            while line := await response.content.readline(max_line_length=_LARGEST_RESPONSE_MB << 20):
                if line.strip():
                    yield _parse(line)

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def _response(
        self, method: str, url: URL, make_body: _MakeBody, timeout: aiohttp.ClientTimeout = _BATCH_TIMEOUT
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives a success. The request goes again to where it has moved on this server, and once with a new key."""
        redirects, may_renew = 0, True
        try:
            while True:
                headers, body = await self._headers.current(), make_body()
                if isinstance(body, bytes) and "content-type" not in map(str.lower, headers):
                    headers["Content-Type"] = "application/json"
                async with self._session.request(
                    method, url, data=body, headers=headers, proxy=self._proxy, allow_redirects=False, timeout=timeout
                ) as response:
                    if response.status == 401 and may_renew and self._headers.renew(headers):
                        may_renew = False
                    elif redirects < _MOST_REDIRECTS and (moved := _moved_within_server(url, response)):
                        url, redirects = moved, redirects + 1
                    else:
                        if not 200 <= response.status < 300:
                            self._check(response, _parse(await _read(response)))
                        yield response
                        return
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "")
            raise Fault(Kind.UNTRUSTED, f"an untrusted certificate at {self.address}", cause) from None
        except _NOT_CONNECTED as error:
            raise Fault(Kind.UNREACHABLE, f"no connection to {self.address}", _cause(error)) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # The library's own message may hold the request's headers.
            kind = Kind.GARBLED if isinstance(error, aiohttp.ClientResponseError) else Kind.UNAVAILABLE
            raise Fault(kind, "a dropped connection", type(error).__name__) from None

    def _check(self, response: aiohttp.ClientResponse, answer: Json) -> None:
        if fault := find_fault(response.status, response.headers, answer):
            # Servers quote a wrong key. It is masked before the message is shortened, which could cut it in two.
            fault.message = self._secrets.mask_text(fault.message)
            raise fault

    def expand(self, text: str) -> str:
        try:
            return self._secrets.expand(text).strip()
        except StepError as error:
            self._refuse(str(error))

    def _refuse(self, problem: str) -> NoReturn:
        raise ProviderUnusable(f'Provider "{self._name}" cannot be used. {problem}') from None

    def _base_url(self, settings: HostedSettings) -> URL:
        text = self.expand(settings.base_url)
        if not (url := _http_url(text)):
            shown = self._secrets.mask_text(public_url(text))
            self._refuse(f'Its base_url, "{shown}", is no URL. Write one like http://localhost:11434/v1.')
        return url

    def _make_headers(self, settings: HostedSettings, base: URL) -> Headers:
        headers = Headers(self._secrets, f'Provider "{self._name}"')
        own = {"Accept": "application/json", "User-Agent": "dagster-wf", **WIRES[settings.wire].headers}
        for name, value in own.items():
            headers.set(name, value)

        def resolved(given: str | int | KeyCommand) -> str | KeyCommand:
            return given if isinstance(given, KeyCommand) else self.expand(str(given))

        if key := resolved(settings.key):
            if isinstance(key, str) and not (key.isascii() and key.isprintable()):
                self._refuse("Its api_key holds a line break or a character that no key has. Copy it again.")
            headers.set("Authorization", key, "Bearer ")
            # Azure would take a command's token for a wrong key there.
            if isinstance(key, str) and ("api-version" in base.query or str(base.host).endswith(_AZURE_HOSTS)):
                headers.set("Api-Key", key)
        if base.user or base.password:
            headers.set("Authorization", aiohttp.encode_basic_auth(base.user or "", base.password or ""))
        for name, given in settings.headers.items():
            headers.set(name, resolved(given))
        return headers

    def _proxy_url(self, base: URL) -> URL | None:
        if not (text := find_proxy(str(base), self._secrets.environment)):
            return None
        self._secrets.add_url(text)
        if not (url := _http_url(text)):
            self._refuse(f"Only HTTP proxies are supported. Set {base.scheme.upper()}_PROXY to one, or NO_PROXY.")
        return url

    def _trust(self) -> ssl.SSLContext:
        try:
            return trusted(self._secrets)
        except StepError as error:
            self._refuse(str(error))


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Routers and load balancers drop a connection that is silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The first has another name on macOS.
    for option in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, option):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _IDLE_SECONDS)
    return made


def _http_url(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.scheme in ("http", "https") and url.host else None
    except ValueError:
        return None


async def _read(response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    while not response.content.at_eof():
        content += await response.content.readany()
        if len(content) > _LARGEST_RESPONSE_MB << 20:
            raise Fault(Kind.GARBLED, f"a response of more than {_LARGEST_RESPONSE_MB} MB")
    return bytes(content)


def _moved_within_server(url: URL, response: aiohttp.ClientResponse) -> URL | None:
    if response.status in (307, 308):
        with suppress(KeyError, ValueError):
            if (target := url.join(URL(response.headers["location"]))).origin() == url.origin():
                return target.with_user(None)
    return None


def _parse(content: bytes) -> Json:
    """The JSON, even with a BOM, bytes that are no UTF-8 or half an emoji; else the text."""
    with suppress(ValueError):
        return decode(content)
    text = content.decode("utf-8-sig", "replace")
    with suppress(ValueError, RecursionError):
        return map_text(json.loads(text, strict=False), well_formed)
    return text[:_LONGEST_PAGE]


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answers HTTP {error.status}"
    if not isinstance(error, aiohttp.ClientConnectorError):
        return f"no answer in {_CONNECT_SECONDS} s"
    cause = error.os_error
    reason = os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else str(cause)
    return f"{reason}, at the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else reason
