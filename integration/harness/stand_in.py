"""A mock upstream that holds more sessions than PostgreSQL could."""

import functools
import itertools
import selectors
import socket
import struct
import threading

from harness.messages import SSL_REQUEST, message
from harness.replies import Replies
from harness.target import Target


def _as_bytes(replies: Replies) -> bytes:
    return b"".join(message(reply.kind, reply.body) for reply in replies)


def _ends_a_turn(received: bytes) -> bool:
    """Whether these are whole messages, of which the last is a Query or a Sync."""
    offset, kind = 0, b""
    while offset + 5 <= len(received):
        kind, length = struct.unpack_from("!cI", received, offset)
        offset += 1 + length
    return offset == len(received) and kind in (b"Q", b"S")


class StandIn:
    """Asks `server` each new question once, and repeats the answer to whoever asks it again.

    It takes only users whom `server` trusts without a password.
    """

    def __init__(self, server: Target) -> None:
        # One real session, and one set of answers, for each start-up packet.
        self._real_session = functools.cache(lambda _packet: server.open())
        self._answers: dict[tuple[bytes, bytes], bytes] = {}
        self._pids = itertools.count(1)
        self._packets: dict[socket.socket, bytes] = {}
        self._received: dict[socket.socket, bytes] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self.target = server.at(*self._listener.getsockname())
        server.cleanup.callback(self.close)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._selector.close()
        for each in (*self._received, self._listener):
            each.close()

    def _serve(self) -> None:
        while not self._stopping.is_set():
            for key, _ in self._selector.select(timeout=0.1):
                if key.fileobj is self._listener:
                    connection = self._listener.accept()[0]
                    self._received[connection] = b""
                    self._selector.register(connection, selectors.EVENT_READ, connection)
                else:
                    self._read(key.data)

    def _read(self, connection: socket.socket) -> None:
        try:
            if not (chunk := connection.recv(4096)):
                raise ConnectionAbortedError
            self._received[connection] += chunk
            if answer := self._answer(connection, self._received[connection]):
                self._received[connection] = b""
                connection.sendall(answer)
        except ConnectionError:
            self._selector.unregister(connection)
            self._packets.pop(connection, None)
            del self._received[connection]
            connection.close()

    def _answer(self, connection: socket.socket, received: bytes) -> bytes | None:
        if packet := self._packets.get(connection):
            return self._recall(packet, received) if _ends_a_turn(received) else None
        if received == SSL_REQUEST:
            return b"N"
        if len(received) != int.from_bytes(received[:4], "big"):
            return None
        self._packets[connection] = received
        greeting = self._recall(received, received)
        key = message("K", struct.pack("!II", next(self._pids), 0))
        ready = message("Z", b"I")
        return greeting.removesuffix(ready) + key + ready

    def _recall(self, packet: bytes, question: bytes) -> bytes:
        if (packet, question) not in self._answers:
            replies = self._real_session(packet).exchange(question)
            self._answers[packet, question] = _as_bytes(replies.without("K"))
        return self._answers[packet, question]
