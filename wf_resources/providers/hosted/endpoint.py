"""HTTP to one server. Nothing outside this module knows aiohttp."""

import json
import os
import re
import socket
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn, cast

import aiohttp
import certifi
from yarl import URL

from wf_resources.errors import ProviderUnusable, StepError
from wf_resources.providers.hosted.faults import Fault, Kind, find_fault
from wf_resources.providers.hosted.settings import HostedSettings, public_url
from wf_resources.providers.hosted.wires import WIRES
from wf_resources.secrets import Secrets
from wf_resources.secrets.commands import KeyCommand, PrintedHeaders, PrintedKey
from wf_resources.values import Json, decode, encode, map_text, well_formed

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 60
_MOST_REDIRECTS = 3
_LARGEST_RESPONSE_MB = 64
_LONGEST_PAGE = 100_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Route(NamedTuple):
    """All that another HTTP client needs to reach the same server in the same way."""

    address: str
    """For messages."""
    base: str
    name: str
    """Of the wire's route below `base`."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    printed: PrintedHeaders
    proxy: str | None
    trust: ssl.SSLContext | None


class Endpoint:
    """Raises ProviderUnusable if the settings cannot make a request."""

    def __init__(self, name: str, settings: HostedSettings, secrets: Secrets) -> None:
        self._name = name
        self._secrets = secrets
        for text in settings.secret_texts():
            secret = self.expand(text)
            secrets.add(secret)
            secrets.add(secret.rpartition(" ")[2])  # The token of `Bearer TOKEN`.
        base = self._base_url(settings)
        self.address = secrets.mask_text(public_url(str(base)))
        own = WIRES[settings.wire].route
        # People paste the whole address, and add a /v1 that the route has already.
        path = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix(f"/{own}")
        path = path.removesuffix("/v1") if own.startswith("v1/") else path
        self._urls = {
            route: base.with_user(None).with_path(f"{path}/{route}", keep_query=True) for route in (own, "embeddings")
        }
        # Given with each request: the session's own headers would also go to a proxy, outside the tunnel.
        self._printed = PrintedHeaders()
        self._headers = self._make_headers(settings, base)
        self._proxy = self._proxy_url(base)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=self._trust() if base.scheme == "https" else True, socket_factory=_probing_socket
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def route(self) -> Route:
        name, url = next(iter(self._urls.items()))
        base, trust = (
            str(url.with_query(None)).removesuffix(f"/{name}"),
            self._trust() if url.scheme == "https" else None,
        )
        return Route(
            self.address,
            base,
            name,
            dict(url.query),
            self._headers,
            self._printed,
            str(self._proxy or "") or None,
            trust,
        )

    async def post(self, route: str, body: Json) -> dict[str, Json]:
        """Raises Fault."""
        try:
            url, data, printed = self._urls[route], encode(body), await self._printed.current()
            response, content = await self._exchange(url, data, printed)
            if response.status == 401 and printed:
                self._printed.refused(printed)
                response, content = await self._exchange(url, data, await self._printed.current())
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "")
            raise Fault(Kind.UNTRUSTED, f"an untrusted certificate at {self.address}", cause) from None
        except _NOT_CONNECTED as error:
            raise Fault(Kind.UNREACHABLE, f"no connection to {self.address}", _cause(error)) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # The library's own message may hold the request's headers.
            kind = Kind.GARBLED if isinstance(error, aiohttp.ClientResponseError) else Kind.UNAVAILABLE
            raise Fault(kind, "a dropped connection", type(error).__name__) from None
        answer = parse_body(content)
        if fault := find_fault(response.status, response.headers, answer):
            # Servers quote a wrong key. It is masked before the message is shortened, which could cut it in two.
            fault.message = self._secrets.mask_text(fault.message)
            raise fault
        return cast(dict[str, Json], answer)

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(self, url: URL, data: bytes, printed: dict[str, str]) -> tuple[aiohttp.ClientResponse, bytes]:
        for _ in range(_MOST_REDIRECTS + 1):
            async with self._session.post(
                url, data=data, headers=self._headers | printed, proxy=self._proxy, allow_redirects=False
            ) as response:
                content = await _read(response)
            if not (moved := _moved_within_server(url, response)):
                break
            url = moved
        return response, content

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

    def _make_headers(self, settings: HostedSettings, base: URL) -> dict[str, str]:
        """Those that a command prints go into `_printed`."""
        owner = f'Provider "{self._name}"'
        own = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "dagster-wf"}
        headers: dict[str, tuple[str, str | PrintedKey]] = {
            name: ("", value) for name, value in {**own, **WIRES[settings.wire].headers}.items()
        }

        def resolved(given: str | int | KeyCommand) -> str | PrintedKey:
            return PrintedKey(given, self._secrets, owner) if isinstance(given, KeyCommand) else self.expand(str(given))

        if key := resolved(settings.key):
            if isinstance(key, str) and not (key.isascii() and key.isprintable()):
                self._refuse("Its api_key holds a line break or a character that no key has. Copy it again.")
            headers["Authorization"] = "Bearer ", key
            # Azure would take a command's token for a wrong key there.
            if isinstance(key, str) and ("api-version" in base.query or str(base.host).endswith(_AZURE_HOSTS)):
                headers["Api-Key"] = "", key
        if base.user or base.password:
            headers["Authorization"] = "", aiohttp.encode_basic_auth(base.user or "", base.password or "")
        for name, given in settings.headers.items():
            value = resolved(given)
            if not _HEADER_NAME.fullmatch(name) or (isinstance(value, str) and not value.isprintable()):
                self._refuse(f"Its header {name!r} holds a line break or another character that HTTP forbids.")
            headers = {known: old for known, old in headers.items() if known.lower() != name.lower()}
            headers[name] = "", value
        self._printed.update({name: (start, v) for name, (start, v) in headers.items() if isinstance(v, PrintedKey)})
        return {name: start + value for name, (start, value) in headers.items() if isinstance(value, str)}

    def _proxy_url(self, base: URL) -> URL | None:
        if not (text := find_proxy(base, self._secrets.environment)):
            return None
        self._secrets.add_url(text)
        if not (url := _http_url(text if "://" in text else f"http://{text}")):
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


def trusted(secrets: Secrets) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Some installations of Python see none of the system's certificates.
    bundle = secrets.project / (secrets.environment.get("SSL_CERT_FILE") or certifi.where())
    try:
        context.load_verify_locations(bundle)
    except OSError as error:
        raise StepError(f"The certificates in {bundle} cannot be read: {error}. Correct SSL_CERT_FILE.") from None
    return context


def find_proxy(url: URL, environment: Mapping[str, str]) -> str | None:
    """Looked up once: aiohttp's `trust_env` would do it for each request, on a thread."""
    variables = {name.lower(): value for name, value in sorted(environment.items())}
    exceptions = {"no": variables.get("no_proxy", "")}
    is_excepted = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if url.host in _THIS_MACHINE or is_excepted(f"{url.host}:{url.port}", exceptions):
        return None
    return variables.get(f"{url.scheme}_proxy") or variables.get("all_proxy")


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


def parse_body(content: bytes) -> Json:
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
