"""A TCP relay that commits the faults which a healthy server and loopback never show."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.messages import CANCEL_CODE, GSSENC_REQUEST, SSL_REQUEST, message
from harness.replies import Message
from harness.target import Target
from harness.waiting import wait_until


@dataclass
class Faults:
    """May be changed while the relay runs."""

    byte_at_a_time: bool = False
    cancel_delay_s: float = 0
    # A cancel connection is closed as though it had been served.
    lose_cancels: bool = False
    # Kinds of message from the server that never arrive, such as "K".
    drop_replies: str = ""
    # Nothing moves in either direction, and nothing is closed.
    stalled: bool = False


def _receive(source: socket.socket, count: int) -> bytes:
    data = source.recv(count, socket.MSG_WAITALL) if count else b""
    if len(data) < count:
        raise ConnectionAbortedError
    return data


class Relay:
    """Clients of `self.target` reach `server`. It answers requests for encryption with a no."""

    def __init__(
        self, server: Target, faults: Faults | None = None, listener: socket.socket | None = None
    ) -> None:
        self.faults = faults or Faults()
        self.cancels: list[bytes] = []
        self.startups: list[bytes] = []
        self.rows_of_last_result = 0
        self._server = server
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._threads: list[threading.Thread] = []
        self.target = server.at(*self._listener.getsockname()[:2])
        server.cleanup.callback(self.close)
        self._spawn(self._accept)

    def sever(self) -> None:
        """Ends every connection without a word."""
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_until_unused(self) -> None:
        """Until the end of every connection has been passed on."""
        serving = self._threads[1:]
        wait_until(lambda: not any(map(threading.Thread.is_alive, serving)), "the relay is unused")

    def close(self) -> None:
        self.faults.stalled = False
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            while thread.is_alive():
                self.sever()
                thread.join(0.05)
        for connection in [self._listener, *self._sockets]:
            connection.close()

    def _spawn(self, work: Callable[..., None], *arguments: socket.socket) -> None:
        def until_disconnected() -> None:
            with contextlib.suppress(OSError):
                work(*arguments)
            for connection in arguments:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

        thread = threading.Thread(target=until_disconnected, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.append(client)
            self._spawn(self._serve, client)

    def _serve(self, client: socket.socket) -> None:
        packet = self._first_packet(client)
        is_cancel = int.from_bytes(packet[4:8], "big") == CANCEL_CODE
        (self.cancels if is_cancel else self.startups).append(packet)
        if is_cancel:
            time.sleep(self.faults.cancel_delay_s)
            if self.faults.lose_cancels:
                return
        server = self._server.dial()
        self._sockets.append(server)
        self._send(server, packet)
        if not is_cancel:
            self._spawn(self._pass_requests, client, server)
        # Only closing resets the connection, which frees a backend that is blocked in a write.
        with server:
            try:
                self._pass_replies(server, client)
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _first_packet(self, client: socket.socket) -> bytes:
        while True:
            length = _receive(client, 4)
            packet = length + _receive(client, int.from_bytes(length, "big") - 4)
            if packet not in (SSL_REQUEST, GSSENC_REQUEST):
                return packet
            self._send(client, b"N")

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        while data := client.recv(1 << 16):
            self._send(server, data)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        while True:
            header = _receive(server, 5)
            reply = Message(chr(header[0]), _receive(server, int.from_bytes(header[1:], "big") - 4))
            if reply.kind in "TD":
                self.rows_of_last_result = self.rows_of_last_result + 1 if reply.kind == "D" else 0
            if reply.kind not in self.faults.drop_replies:
                self._send(client, message(reply.kind, reply.body))

    def _send(self, destination: socket.socket, data: bytes) -> None:
        while self.faults.stalled:
            time.sleep(0.01)
        if not self.faults.byte_at_a_time:
            destination.sendall(data)
            return
        for byte in data:
            destination.sendall(bytes([byte]))
            # Lets the receiver read this byte before the next one joins it.
            time.sleep(0.00005)
