"""A network to the server that can fail. Unlike a Relay it parses nothing, so it bears load."""

import socket
import threading
from contextlib import suppress

from harness.target import Target
from harness.waiting import free_port


class Link:
    """Clients of `self.target` reach `server`."""

    def __init__(self, server: Target) -> None:
        self._server = server
        self._flowing = threading.Event()
        # A port that was asked for by number is kept while it does not listen.
        self._port = socket.create_server(("127.0.0.1", free_port()))
        self.target = server.at(*self._port.getsockname())
        self.repair()
        server.cleanup.callback(self._close)

    def refuse_connections(self) -> None:
        """Those that exist go on."""
        self._port.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()

    def swallow_connections(self) -> None:
        """The kernel answers nothing once the queue of those not yet accepted is full."""
        self.refuse_connections()
        self._port.listen(0)

    def stall(self) -> None:
        """Connections are made, but nothing moves and nothing is closed."""
        self._flowing.clear()

    def repair(self) -> None:
        """After new connections were refused or swallowed."""
        self._flowing.set()
        self._port.listen()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _close(self) -> None:
        self._flowing.set()
        with self._port, suppress(OSError):
            self.refuse_connections()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._port.accept()
                threading.Thread(target=self._join, args=[client], daemon=True).start()

    def _join(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client, self._server.dial() as server:
            requests = threading.Thread(target=self._copy, args=[client, server], daemon=True)
            requests.start()
            self._copy(server, client)
            requests.join()

    def _copy(self, source: socket.socket, destination: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                destination.sendall(data)
        self._flowing.wait()
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)
