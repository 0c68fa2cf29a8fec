"""A relay that stops one connection at a chosen message, so that a test can act at that step."""

import socket
import threading

from harness.relay import Relay
from harness.target import Target
from harness.waiting import PATIENCE_S


class Tripwire(Relay):
    def __init__(self, server: Target) -> None:
        self._text = b""
        self._left = 0
        self._reached = threading.Event()
        self._released = threading.Event()
        self._passes = False
        super().__init__(server)
        server.cleanup.callback(self.release)

    def arm(self, text: bytes, occurrence: int = 1) -> None:
        """What holds `text` for that time, in either direction, is held back."""
        self._reached.clear()
        self._released.clear()
        self._text, self._left = text, occurrence

    def wait(self) -> None:
        assert self._reached.wait(PATIENCE_S), f"{self._text!r} never came"

    def release(self, passes: bool = False) -> None:
        """Unless it passes, it is lost and its connection ends."""
        self._passes = passes
        self._released.set()

    def lead_to(self, port: int) -> None:
        self._server = self._server.at(self._server.host, port)

    def _send(self, destination: socket.socket, data: bytes) -> None:
        if self._left and self._text in data:
            self._left -= 1
            if not self._left:
                self._reached.set()
                self._released.wait()
                if not self._passes:
                    raise ConnectionAbortedError
        super()._send(destination, data)
