"""The listening socket and the uvicorn server."""

import errno
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellsense_live.core.errors import CellSenseError

MIN_TOKEN_LENGTH = 16
TERMINATION_SIGNAL: int = getattr(signal, "SIGBREAK", signal.SIGTERM)


def create_listener(host: str, port: int) -> socket.socket:
    """Create a listening TCP socket.

    Parameters
    ----------
    host
        A name or address of this computer. IPv4 is preferred.
    port
        The port number; 0 selects a free one.

    Raises
    ------
    CellSenseError
        If the address cannot be bound, or is not loopback and CELLSENSE_TOKEN is missing or weak.
    """
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise CellSenseError(
            f"--host is {host!r}, which does not resolve. Pass an address such as 127.0.0.1."
        ) from None
    family, *_, address = min(candidates, key=lambda candidate: candidate[0] != socket.AF_INET)
    _read_token(str(address[0]))  # validate before binding
    try:
        # This sets SO_REUSEADDR only on POSIX. On Windows it would let two services share a port.
        listener = socket.create_server(address, family=family, backlog=512)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            cause = "already in use" if error.errno == errno.EADDRINUSE else "reserved"
            raise CellSenseError(f"Port {port} is {cause}. Choose another with --port.") from None
        raise CellSenseError(
            f"Cannot listen on {host}: {os.strerror(error.errno or 0)}. "
            "Pass an address of this computer to --host."
        ) from None
    # Nagle's algorithm costs 40 ms a response. Accepted connections inherit this option.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    data_path: Path, listener: socket.socket, *, on_ready: Callable[[str], object] | None = None
) -> None:
    """Serve until SIGINT or SIGTERM. Acquisition continues afterwards.

    Parameters
    ----------
    data_path
        The data directory.
    listener
        A socket from `create_listener`.
    on_ready
        Called in a new thread with the service's URL, once requests are accepted.
    """
    # Deferred, so that a port or token error is reported before these slow imports.
    import uvicorn

    from cellsense_api.service.app import create_app

    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    host_names = os.environ.get("CELLSENSE_HOSTS", "").replace(",", " ").split()
    if not address.is_loopback:
        host_names.append(socket.gethostname())
    app = create_app(data_path, token=_read_token(host), hosts=host_names)
    url_host = "127.0.0.1" if address.is_unspecified else f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{port}"

    class NotifyingServer(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            print(f"CellSense Live is at {url} (Ctrl-C ends it).", flush=True)
            if on_ready:  # webbrowser.open may block until the browser exits
                threading.Thread(target=on_ready, args=[url], daemon=True).start()

    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    # uvicorn re-raises the signal after shutdown, and the caller's cleanup must still run.
    if threading.current_thread() is threading.main_thread():
        interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        NotifyingServer(config).run([listener])


def interrupt_on_termination() -> None:
    """Raise KeyboardInterrupt on SIGTERM, or on Windows on Ctrl-Break, so that cleanup runs."""
    signal.signal(TERMINATION_SIGNAL, signal.default_int_handler)


def _read_token(address: str) -> str | None:
    """Return the validated CELLSENSE_TOKEN, which only a loopback `address` can do without."""
    token = os.environ.get("CELLSENSE_TOKEN", "").strip()
    if not token and not ipaddress.ip_address(address).is_loopback:
        raise CellSenseError(
            f"Other computers can reach {address}, and the service controls a microscope. Set "
            f"CELLSENSE_TOKEN to a secret of {MIN_TOKEN_LENGTH} or more characters, or omit --host."
        )
    if token and (len(token) < MIN_TOKEN_LENGTH or not token.isascii()):
        raise CellSenseError(
            f"CELLSENSE_TOKEN must be {MIN_TOKEN_LENGTH} or more ASCII characters. Create one with "
            '`python -c "import secrets; print(secrets.token_urlsafe())"`.'
        )
    return token or None
