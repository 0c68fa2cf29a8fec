"""A client that sends exactly the bytes that a test gives it, and hides none of the replies."""

import contextlib
import hashlib
import select
import socket
import struct
from collections.abc import Callable

from harness.messages import (
    SYNC,
    TERMINATE,
    Text,
    cancel_request,
    cstring,
    message,
    query,
    run,
)
from harness.replies import Message, Replies
from harness.scram import ScramClient
from harness.waiting import PATIENCE_S

AUTH_OK = 0
AUTH_CLEARTEXT = 3
AUTH_MD5 = 5
AUTH_SASL = 10
AUTH_SASL_CONTINUE = 11
AUTH_SASL_FINAL = 12


def _md5_hex(data: bytes) -> bytes:
    return hashlib.md5(data).hexdigest().encode()


class Wire:
    def __init__(self, dial: Callable[[], socket.socket]) -> None:
        self._dial = dial
        self._buffer = bytearray()
        self.socket = dial()
        self.socket.settimeout(PATIENCE_S)
        self.greeting = Replies()
        # The backend's. It is the one that came with the cancel key, unless a pooler made that up.
        self.pid = 0
        self.key_pid = 0
        self.cancel_key = b""
        # The text of an error that a pooler adds after the server's last words.
        self.pooler_farewell: str | None = None

    def close(self) -> None:
        self.socket.close()

    def log_in(self, packet: bytes, user: str, password: str) -> Replies:
        """Sends a start-up packet and answers challenges, until ReadyForQuery or the end."""
        self.send(packet)
        scram = ScramClient(password)
        while reply := self.read():
            self.greeting.append(reply)
            if reply.kind == "R":
                self._answer(reply.body, user, password, scram)
            elif reply.kind == "K":
                self.pid = self.key_pid = int.from_bytes(reply.body[:4], "big")
                self.cancel_key = reply.body[4:]
            elif reply.kind == "Z":
                break
        return self.greeting

    def _answer(self, request: bytes, user: str, password: str, scram: ScramClient) -> None:
        method, data = int.from_bytes(request[:4], "big"), request[4:]
        if method == AUTH_CLEARTEXT:
            self.send(message("p", cstring(password)))
        elif method == AUTH_MD5:
            digest = _md5_hex(_md5_hex((password + user).encode()) + data)
            self.send(message("p", cstring(b"md5" + digest)))
        elif method == AUTH_SASL:
            first = scram.first()
            self.send(message("p", b"SCRAM-SHA-256\0" + struct.pack("!I", len(first)) + first))
        elif method == AUTH_SASL_CONTINUE:
            self.send(message("p", scram.final(data)))
        elif method == AUTH_SASL_FINAL:
            scram.verify(data)
        else:
            assert method == AUTH_OK, f"unknown authentication method {method}"

    def send(self, *messages: bytes) -> None:
        """One write, so that the messages arrive as a pipeline."""
        self.socket.sendall(b"".join(messages))

    def read_bytes(self, count: int) -> bytes:
        """Fewer than `count` bytes only if the connection has ended."""
        with contextlib.suppress(ConnectionResetError):
            while len(self._buffer) < count and (chunk := self.socket.recv(1 << 18)):
                self._buffer += chunk
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def read(self) -> Message | None:
        """None once the connection has ended, even in mid-message."""
        header = self.read_bytes(5)
        if len(header) < 5:
            return None
        length = int.from_bytes(header[1:], "big") - 4
        body = self.read_bytes(length)
        return Message(chr(header[0]), body) if len(body) == length else None

    def read_until(self, kinds: str = "Z", count: int = 1) -> Replies:
        """Up to the `count`th message of one of these kinds, or the end of the connection."""
        replies = Replies()
        try:
            while count and (reply := self.read()):
                replies.append(reply)
                count -= reply.kind in kinds
        except TimeoutError:
            raise AssertionError(f"still waiting for {kinds} after: {replies.summary}") from None
        if self._ends_with_farewell(replies):
            replies.pop()
        return replies

    def _ends_with_farewell(self, replies: Replies) -> bool:
        last_two = Replies(replies[-2:]).errors
        return len(last_two) == 2 and last_two[1].message == self.pooler_farewell

    def read_to_end(self) -> Replies:
        return self.read_until("")

    def stays_silent(self, seconds: float = 0.1) -> bool:
        return not self._buffer and not select.select([self.socket], [], [], seconds)[0]

    def exchange(self, *messages: bytes, ready: int = 1) -> Replies:
        """Sends the messages, and reads until ReadyForQuery has come `ready` times."""
        self.send(*messages)
        return self.read_until("Z", ready)

    def query(self, sql: Text) -> Replies:
        return self.exchange(query(sql))

    def extended(self, sql: Text, *values: Text | None) -> Replies:
        return self.exchange(run(sql, *values), SYNC)

    def ok(self, sql: Text) -> Replies:
        return self.query(sql).succeeded()

    def value(self, sql: Text) -> str | None:
        ((value,),) = self.ok(sql).rows
        return value

    def leave(self) -> None:
        """Says goodbye, and returns when the other side has finished with the session."""
        self.send(TERMINATE)
        self.read_to_end()
        self.close()

    def cancel(self, key: bytes | None = None) -> None:
        """Returns when the other side has closed the cancel connection, as libpq does."""
        with self._dial() as connection:
            connection.settimeout(PATIENCE_S)
            key = self.cancel_key if key is None else key
            connection.sendall(cancel_request(self.key_pid, key))
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b"", "a cancel request gets no answer"
