"""Keep one broken TLS connection from breaking the others of its thread.

OpenSSL queues errors per thread, and Python 3.13 leaves a broken pipe in that queue (CPython issue 148594).
Since OpenSSL 3.4, every other connection of Dask's event loop then fails at its next read.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any


def _clear_errors() -> None:
    """Python has no call for this, but empties the queue when it refuses a cipher."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")


def _clearing_after_failure(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):  # for those, Python has cleared the queue
                _clear_errors()
            raise

    return call


class IsolatedSocket(ssl.SSLSocket):
    """A socket that leaves no error behind for other sockets."""

    read = _clearing_after_failure(ssl.SSLSocket.read)
    send = _clearing_after_failure(ssl.SSLSocket.send)

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        finally:  # a server's handshake succeeds even if its last write finds the client gone
            _clear_errors()


def isolate_connections() -> None:
    """Applies to this process's future connections. Dask makes their contexts itself."""
    ssl.SSLContext.sslsocket_class = IsolatedSocket
