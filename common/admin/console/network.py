"""Where the console listens, and which peers it accepts.

It listens on loopback. A container on a bridge network has its own loopback, so there Docker publishes the
port on the host's, and the console accepts only the connections that Docker forwards.
"""

import os
import socket
import sys
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from common.admin.console.auth import LOOPBACK_ADDRESS
from common.errors import UserFacingError
from common.invocation import is_in_container

PUBLISHED_PORT_VARIABLE = "OTW_CHAT_CONSOLE_PORT"
_LOOPBACK_NETWORK = IPv4Network("127.0.0.0/8")
_DOCKER_DESKTOP_GATEWAY = IPv4Network("192.168.65.1/32")  # The source of a port that Docker Desktop forwards.


@dataclass(frozen=True, slots=True)
class Listener:
    socket: socket.socket
    allowed_networks: tuple[IPv4Network, ...]

    def is_allowed_peer(self, address: str | None) -> bool:
        return bool(address) and any(IPv4Address(address) in network for network in self.allowed_networks)


def get_published_port() -> int | None:
    """Return the port that deploy/compose.app-network.yaml publishes on the host's loopback, if any."""
    port = os.environ.get(PUBLISHED_PORT_VARIABLE, "").strip()
    return int(port) if port.isdecimal() and is_in_container() else None


def open_listener(port: int) -> Listener:
    if not (published_port := get_published_port()):
        return Listener(_open_socket(LOOPBACK_ADDRESS, port), (_LOOPBACK_NETWORK,))
    if port not in (0, published_port):
        raise UserFacingError(
            f"Only port {published_port} is published. Omit --port, or set {PUBLISHED_PORT_VARIABLE} in .env."
        )
    gateways = parse_default_gateways(Path("/proc/net/route").read_text())
    return Listener(
        _open_socket("0.0.0.0", published_port), (_LOOPBACK_NETWORK, _DOCKER_DESKTOP_GATEWAY, *gateways)
    )


def parse_default_gateways(route_table: str) -> list[IPv4Network]:
    """Return the gateway of each default route in `route_table`, which has the format of /proc/net/route."""
    return [
        IPv4Network(int(gateway, 16).to_bytes(4, sys.byteorder))
        for _, destination, gateway, *_ in map(str.split, route_table.splitlines()[1:])
        if not int(destination, 16)
    ]


def _open_socket(address: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserFacingError("A port is a number up to 65535. Give one with --port, or 0 for any free one.")
    try:
        return socket.create_server((address, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserFacingError(
            f"The console cannot listen on port {port} ({cause}). Pick another with --port."
        ) from None
