"""The one way out of a closed network: an HTTP proxy that runs in wf, on sockets that listen inside that network."""

import asyncio
import base64
import contextlib
import functools
import ipaddress
import re
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from http import HTTPStatus
from urllib.parse import SplitResult, unquote, urlsplit

from wf_resources.outbound import find_proxy
from wf_resources.workspace.sandbox import namespaces
from wf_resources.workspace.sandbox.hosts import Host, server_of

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

PROXY_VARIABLES = tuple(case(f"{kind}_proxy") for kind in ("http", "https", "all") for case in (str.lower, str.upper))
BYPASS_VARIABLES = ("no_proxy", "NO_PROXY")
_REQUEST = re.compile(r"([A-Z]+) (?:http://(?:[^/@\s]*@)?)?([^/?\s]+)(\S*) (HTTP/1\.\d)")
_END_OF_HEAD = b"\r\n\r\n"
_OF_ONE_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization")
_CONNECTING_S = 30
_MOST_CONNECTIONS = 128
_MOST_REFUSALS = 100
_FAULTS = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class _Refused(Exception):
    """Its message follows "because"."""


@functools.cache
def can_close_network() -> bool:
    return not subprocess.run([sys.executable, "-I", "-S", namespaces.__file__], capture_output=True).returncode


class Proxy:
    """Serves one execution. `outer` has the variables that name the proxy which wf itself must use, if any."""

    def __init__(self, hosts: Sequence[Host], outer: Mapping[str, str], report: Callable[[str, str], object]) -> None:
        self._hosts, self._outer, self._report = hosts, outer, report
        self._refused: set[str] = set()
        self._room = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._asking = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        # Many clients pass a proxy by for loopback, so a listed port is also there under its own number.
        self._doors: dict[tuple[str, int], Host | None] = {("127.0.0.1", namespaces.PROXY_PORT): None}
        self._doors |= {(str(host.address), host.port): host for host in hosts if host.is_loopback and host.port}

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """Where the launcher is to listen."""
        return list(self._doors)

    @property
    def environment(self) -> dict[str, str]:
        variables = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{namespaces.PROXY_PORT}")
        return variables | dict.fromkeys(BYPASS_VARIABLES, "") | {"NODE_USE_ENV_PROXY": "1"}

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[socket.socket]:
        """Gives the socket over which the launcher is to hand out those of its network."""
        self._launcher, theirs = socket.socketpair()
        self._launcher.setblocking(False)
        with self._launcher, theirs, contextlib.ExitStack() as listeners:
            self._tasks.add(asyncio.create_task(self._open_doors(listeners)))
            try:
                yield theirs
            finally:
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _open_doors(self, listeners: contextlib.ExitStack) -> None:
        async with self._asking:
            for host in self._doors.values():
                if listener := await self._receive():
                    self._tasks.add(asyncio.create_task(self._accept(listeners.enter_context(listener), host)))

    async def _receive(self) -> socket.socket | None:
        await _readable(self._launcher)
        for descriptor in socket.recv_fds(self._launcher, 1, 1)[1]:
            received = socket.socket(fileno=descriptor)
            received.set_inheritable(False)
            received.setblocking(False)
            return received
        return None

    async def _accept(self, listener: socket.socket, host: Host | None) -> None:
        while True:
            await _readable(listener)
            await self._room.acquire()
            task = asyncio.create_task(self._serve(listener, host))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)

    async def _serve(self, listener: socket.socket, host: Host | None) -> None:
        with contextlib.suppress(*_FAULTS), contextlib.ExitStack() as opened:
            opened.callback(self._room.release)
            client = await asyncio.open_connection(sock=listener.accept()[0])
            opened.callback(client[1].close)
            if host is None:
                await self._answer(client, opened)
            else:
                server = await self._dial(host, host)
                opened.callback(server[1].close)
                await _join(client, server)

    async def _answer(self, client: _Stream, opened: contextlib.ExitStack) -> None:
        """One connection leads to one server, whatever else the client sends down it."""
        first, *headers = await _read_head(client[0])
        if not (request := _REQUEST.fullmatch(first)):
            return _say(client, HTTPStatus.BAD_REQUEST, "This is wf's proxy, which takes http:// URLs and CONNECT.")
        method, authority, path, version = request.groups()
        is_tunnel, named = method == "CONNECT", Host.parse(authority)
        target = Host(named.name, named.port or (443 if is_tunnel else 80))
        way_out = find_proxy(f"{'https' if is_tunnel else 'http'}://{target}", self._outer)
        outer = urlsplit(way_out) if way_out and not target.is_loopback else None
        try:
            async with asyncio.timeout(_CONNECTING_S):
                server = await self._reach(target, outer)
        except _Refused as refusal:
            if str(target) not in self._refused and len(self._refused) < _MOST_REFUSALS:
                self._refused.add(str(target))
                self._report(str(target), str(refusal))
            return _say(client, HTTPStatus.FORBIDDEN, f"wf denies access to {target}, because {refusal}.")
        except _FAULTS as error:
            return _say(client, HTTPStatus.BAD_GATEWAY, f"wf cannot reach {target}: {str(error) or 'timed out'}.")
        opened.callback(server[1].close)
        if is_tunnel and outer:
            server[1].write(_head(f"CONNECT {target} {version}", f"Host: {target}", *_login(outer)))
        elif is_tunnel:
            client[1].write(_head(f"{version} 200 OK"))
        else:
            place = f"http://{named}" * bool(outer) + "/" * (not path.startswith("/")) + path
            kept = [line for line in _for_one_request(headers) if _name(line) != "host"]
            server[1].write(_head(f"{method} {place} {version}", f"Host: {named}", *kept, *_login(outer)))
        return await _join(client, server, is_http=not is_tunnel)

    async def _reach(self, target: Host, outer: SplitResult | None) -> _Stream:
        if target.is_loopback and (str(target.address), target.port) not in self._doors:
            for address in ("127.0.0.1", "::1") if target.name == "localhost" else (str(target.address),):
                with contextlib.suppress(OSError):
                    return await self._own_server(address, target.port)
        if not (listed := [host for host in self._hosts if host.covers(target)]):
            if target.is_loopback:
                raise _Refused("the command has no server of its own there, and `network` does not list it")
            raise _Refused("`network` does not list it")
        if not outer:
            return await self._dial(target, max(listed, key=lambda host: host.is_providers))
        if outer.scheme not in ("http", "https") or not (way := server_of(outer.geturl())):
            raise ValueError("the proxy that wf is told to use is no HTTP proxy")
        return await asyncio.open_connection(way.name, way.port, ssl=outer.scheme == "https")

    async def _own_server(self, address: str, port: int | None) -> _Stream:
        """The command's own localhost stays its own, also for a client that asks the proxy for it."""
        async with self._asking:
            self._launcher.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET]))
            if not (inside := await self._receive()):
                raise ConnectionError
        try:
            await asyncio.get_running_loop().sock_connect(inside, (address, port))
            return await asyncio.open_connection(sock=inside)
        except BaseException:
            inside.close()
            raise

    async def _dial(self, target: Host, listed: Host) -> _Stream:
        if listed.address or listed.is_providers:
            return await asyncio.open_connection(listed.name, target.port)
        # The addresses that were checked are the ones that are used, so a second look-up cannot give others.
        found = await asyncio.get_running_loop().getaddrinfo(target.name, target.port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if own := next(filter(_is_this_machine, addresses), None):
            raise _Refused(f"it leads to this machine, at {own}. If that is meant, list and use the address itself")
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, target.port), _CONNECTING_S / 6)
        return await asyncio.open_connection(addresses[-1], target.port)


def _is_this_machine(text: str) -> bool:
    """A link-local address counts too: a cloud hands out the machine's credentials at one."""
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback or address.is_link_local or address.is_unspecified:
        return True
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as own,
    ):
        own.bind((str(address), 0))
        return True
    return False


async def _readable(waited: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(waited, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(waited)


async def _join(client: _Stream, server: _Stream, *, is_http: bool = False) -> None:
    """Carries bytes both ways, until the server has said all."""
    sending = asyncio.create_task(_carry(client[0], server[1]))
    try:
        while is_http:
            first, *headers = await _read_head(server[0])
            is_http = first[9:12] in ("100", "102", "103")
            client[1].write(_head(first, *(headers if is_http else _for_one_request(headers))))
        await _carry(server[0], client[1])
    finally:
        sending.cancel()


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
    except OSError:
        sink.close()


async def _read_head(source: asyncio.StreamReader) -> list[str]:
    return (await source.readuntil(_END_OF_HEAD)).removesuffix(_END_OF_HEAD).decode("latin-1").split("\r\n")


def _head(*lines: str) -> bytes:
    return "\r\n".join(lines).encode("latin-1") + _END_OF_HEAD


def _name(header: str) -> str:
    return header.partition(":")[0].strip().lower()


def _for_one_request(headers: list[str]) -> list[str]:
    """A client would send its next request down an open connection, though it may be meant for another server."""
    upgrades = any(_name(line) == "upgrade" and "websocket" in line.lower() for line in headers)
    kept = [line for line in headers if _name(line) not in _OF_ONE_HOP]
    return [*kept, "Connection: upgrade" if upgrades else "Connection: close"]


def _login(outer: SplitResult | None) -> list[str]:
    if not (outer and outer.username):
        return []
    pair = unquote(f"{outer.username}:{outer.password or ''}")
    return [f"Proxy-Authorization: Basic {base64.b64encode(pair.encode()).decode()}"]


def _say(client: _Stream, status: HTTPStatus, text: str) -> None:
    body = f"{text}\n".encode()
    client[1].write(_head(f"HTTP/1.1 {status} {status.phrase}", f"Content-Length: {len(body)}", "Connection: close"))
    client[1].write(body)
