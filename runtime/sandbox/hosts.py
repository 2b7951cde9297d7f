"""Hosts as the gate names them, rules for them, and which addresses are the internet's."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

MAX_NAME_CHARS = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::([0-9]{1,5}))?")
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_WEB_PORTS = (80, 443)


class Host(NamedTuple):
    """In one spelling, so that what a person reads is what is reached."""

    name: str  # in lower case, or an address
    port: int

    def __str__(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"

    @property
    def address(self) -> Address | None:
        with suppress(ValueError):
            return ipaddress.ip_address(self.name)
        return None

    @property
    def is_loopback(self) -> bool:
        address = self.address
        return self.name == "localhost" if address is None else address.is_loopback or address.is_unspecified


def parse_host(text: str, default_port: int | None = None) -> Host:
    """From `name:port`. Raises `ValueError`."""
    match = _HOST_AND_PORT.fullmatch(text.lower())
    port = int(match[3]) if match and match[3] else default_port
    if not match or port is None or not 0 < port < 65536:
        raise ValueError(f"{text[:MAX_NAME_CHARS]!r} is not of the form name:port")
    if match[1]:
        return Host(str(plain_address(match[1])), port)
    name = match[2].removesuffix(".")
    if len(name) > MAX_NAME_CHARS or not _NAME.fullmatch(name):
        raise ValueError(f"{name[:MAX_NAME_CHARS]!r} is not a host's name in ASCII")
    with suppress(OSError):  # a resolver takes 2130706433 and 0x7f.1 for 127.0.0.1
        name = socket.inet_ntoa(socket.inet_aton(name))
    return Host(name, port)


def covers(rule: str, host: Host) -> bool:
    """A rule is `name:port`, or `name` for ports 80 and 443. `*.name` means all below it."""
    named = [parse_host(rule.removeprefix("*."), port) for port in _WEB_PORTS]
    if rule.startswith("*."):
        return not host.address and any(host.name.endswith(f".{n}") and host.port == p for n, p in named)
    return host in named


def check_rules(rules: Iterable[str]) -> None:
    for rule in rules:
        try:
            parse_host(rule.removeprefix("*."), 80)
        except ValueError:
            forms = "example.com, example.com:8443 or *.example.com"
            raise ValueError(f"{rule!r} names no host; write it as {forms}") from None


def plain_address(text: str) -> Address:
    """An IPv4 address as such, also where it was written as an IPv6 one."""
    address = ipaddress.ip_address(text)
    return (address.ipv4_mapped or address) if address.version == 6 else address


def is_public(address: Address) -> bool:
    if address.version == 6:
        if address in _NAT64:
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
