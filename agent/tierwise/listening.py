"""Opens the port of a command that serves something, and tells which requests are meant for it."""

import errno
import socket
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from tierwise.errors import TierwiseError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = f"{error}. Check --host and --port."
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            cause = "another program has that port. Choose another --port, or stop that program."
        raise TierwiseError("port_in_use", f"Cannot listen on {host}:{port}: {cause}") from None


def is_loopback(url: str) -> bool:
    return _host_of(url) in LOOPBACK_NAMES


def is_own_host(header: str, listening_on: str, names: Collection[str] = ()) -> bool:
    """Whether a request's `Host` header means this machine. Another site can point its own name at
    this machine, and its pages could then read what is served here (DNS rebinding)."""
    asked = _host_of(f"//{header}")
    own = [*LOOPBACK_NAMES, listening_on, *names]
    if listening_on not in LOOPBACK_NAMES:
        with suppress(ValueError):
            return bool(ip_address(asked))  # an address, unlike a name, cannot be pointed anywhere
        machine = socket.gethostname()
        own += [machine, f"{machine.partition('.')[0]}.local"]
    return bool(asked) and asked in map(str.lower, own)


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
