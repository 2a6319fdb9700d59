"""Where to listen."""

import ipaddress
from argparse import ArgumentTypeError
from typing import NamedTuple


class Address(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        return (
            f"[{self.host}]:{self.port}" if self.host.version == 6 else f"{self.host}:{self.port}"
        )


def address(text: str) -> Address:
    """Takes no names but localhost, so that what is checked for being loopback is what is bound."""
    host, _, port = text.rpartition(":")
    try:
        if not 0 <= int(port) < 2**16:
            raise ValueError
        host = "127.0.0.1" if host in ("", "localhost") else host.strip("[]")
        return Address(ipaddress.ip_address(host), int(port))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not PORT or IP-ADDRESS:PORT") from None
