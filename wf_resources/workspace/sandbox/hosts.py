"""The servers that a confined command may reach, as `network` lists them."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import PlainValidator

_ENTRY = re.compile(r"(?:(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?|\[(?P<ip6>[0-9a-f:.]+)\])(?::(?P<port>\d{1,5}))?")
_LOCALHOST = ("localhost", "127.0.0.1", "::1")
_USUAL_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


@dataclass(frozen=True)
class Host:
    name: str
    """In lower case. `*.example.org` stands for the names below that one."""
    port: int | None = None
    """None stands for all."""
    is_providers: bool = False
    """A provider's own server may lie on this machine under any name."""

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Raises ValueError."""
        found = _ENTRY.fullmatch(text.strip().lower())
        if not found or not 0 < int(found["port"] or 1) < 1 << 16:
            raise ValueError(f'"{text}" is no host. Write one such as pypi.org, "*.example.org" or localhost:8080')
        return cls(found["name"] or found["ip6"], int(found["port"]) if found["port"] else None)

    def covers(self, other: "Host") -> bool:
        is_below = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        is_same = self.name == other.name or (self.name in _LOCALHOST and other.name in _LOCALHOST)
        return (is_below or is_same) and self.port in (None, other.port)

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """If the name needs no look-up."""
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address("127.0.0.1" if self.name in ("localhost", "0.0.0.0") else self.name)
        return None

    @property
    def is_loopback(self) -> bool:
        return self.address is not None and self.address.is_loopback

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def server_of(url: str) -> Host | None:
    with contextlib.suppress(ValueError, KeyError):
        if (parts := urlsplit(url)).hostname:
            return Host(parts.hostname.rstrip("."), parts.port or _USUAL_PORTS[parts.scheme], is_providers=True)
    return None


def servers_of(urls: Iterable[object]) -> list[Host]:
    return [server for url in urls if isinstance(url, str) and (server := server_of(url))]


def _checked(written: object) -> list[str] | Literal["open"]:
    if written == "open":
        return "open"
    entries = [written] if isinstance(written, str) else written
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise ValueError("write a list of hosts, such as [pypi.org], or `open`")
    for entry in entries:
        if entry in ("open", "*"):
            raise ValueError("to allow every host, write `network: open`, with no list")
        Host.parse(entry)
    return entries


Network = Annotated[list[str] | Literal["open"], PlainValidator(_checked, json_schema_input_type=list[str] | str)]
