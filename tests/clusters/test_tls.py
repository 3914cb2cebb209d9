"""A broken connection leaves the others alone. Without megdask's sockets, that fails on Python 3.13."""

import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from megdask.runtime.clusters.keys import new_keys
from megdask.tls import isolate_connections


def connect(security, stack):
    contexts = security.get_listen_args("scheduler"), security.get_connection_args("worker")
    ends = []
    for plain, context, is_server in zip(socket.socketpair(), contexts, (True, False), strict=True):
        plain.setblocking(False)
        end = context["ssl_context"].wrap_socket(plain, is_server, do_handshake_on_connect=False)
        ends.append(stack.enter_context(end))
    for end in ends * 4:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends


def test_a_broken_connection_leaves_another_working(tmp_path):
    isolate_connections()
    security = new_keys(tmp_path / "keys")
    with ExitStack() as stack:
        (broken, gone), (server, client) = connect(security, stack), connect(security, stack)
        gone.close()
        with pytest.raises(OSError):
            broken.send(b"?")
        with pytest.raises(ssl.SSLWantReadError):
            server.recv(1)
        client.send(b"!")
        assert server.recv(1) == b"!"
