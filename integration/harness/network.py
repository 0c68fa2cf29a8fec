"""A private network with two machines' addresses in it. It needs user namespaces, but not root."""

import socket
import subprocess
import sys
from contextlib import ExitStack

THIS_MACHINE = "198.51.100.1"
OTHER_MACHINE = "198.51.100.2"

# The route makes the whole range reachable, though only one address belongs to an interface.
_SET_UP = f"""
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up &&
ip address add {THIS_MACHINE}/32 dev lo &&
ip route add local 198.51.100.0/24 dev lo &&
exec "$@"
"""

# A socket stays in the namespace where it was made, whichever process comes to hold it.
_HAND_OUT_SOCKETS = """
import socket
parent = socket.socket(fileno=0)
while parent.recv(1):
    with socket.socket() as made:
        socket.send_fds(parent, [b"."], [made.fileno()])
"""


class PrivateNetwork:
    def __init__(self, cleanup: ExitStack) -> None:
        self._channel, theirs = socket.socketpair()
        unshare = ["unshare", "--user", "--map-root-user", "--net"]
        command = [*unshare, "sh", "-c", _SET_UP, "sh", sys.executable, "-c", _HAND_OUT_SOCKETS]
        with theirs:
            self._keeper = cleanup.enter_context(subprocess.Popen(command, stdin=theirs.fileno()))
        cleanup.callback(self._channel.close)
        # The first answer shows that the namespace is ready.
        self._socket_at(THIS_MACHINE).close()

    @property
    def launcher(self) -> list[str]:
        """Put before a command to run it inside."""
        target = f"--target={self._keeper.pid}"
        return ["nsenter", target, "--user", "--net", "--preserve-credentials"]

    def listen(self) -> socket.socket:
        listener = self._socket_at("127.0.0.1")
        listener.listen()
        return listener

    def dial(self, source: str, port: int) -> socket.socket:
        connection = self._socket_at(source)
        connection.connect((THIS_MACHINE, port))
        return connection

    def _socket_at(self, address: str) -> socket.socket:
        self._channel.send(b".")
        _, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        assert descriptors, "cannot make a network namespace; are user namespaces allowed?"
        made = socket.socket(fileno=descriptors[0])
        made.bind((address, 0))
        return made
