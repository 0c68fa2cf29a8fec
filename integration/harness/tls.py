"""Certificates, a server that speaks TLS, and a raw client that does."""

import os
import shutil
import socket
import ssl
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cluster import SUPERUSER, Cluster, unprivileged
from harness.messages import SSL_REQUEST
from harness.target import Role, Target
from harness.waiting import PATIENCE_S
from harness.wire import Wire

TLS_ONLY = Role("tls_only", "tls-s3cret")
PLAIN_ONLY = Role("plain_only", "plain-s3cret")
BY_CERTIFICATE = Role("by_certificate", "")

_HBA = f"""
local all {SUPERUSER.name} trust
hostnossl all {TLS_ONLY.name} all reject
hostssl all {PLAIN_ONLY.name} all reject
hostssl all {BY_CERTIFICATE.name} all cert
host all all all scram-sha-256
"""

_SETTINGS = """
ssl = on
ssl_ca_file = 'root.crt'
"""


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _make_identity(folder: Path, name: str, *options: str | Path) -> Identity:
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    request = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={name}"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    files: list[str | Path] = ["-out", made.cert, "-keyout", made.key]
    subprocess.run([*request, *key, *files, *options], check=True, capture_output=True)
    return made


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own = _make_identity(folder, f"root-{folder.name}")
        self.root = self._own.cert

    def issue(self, name: str, host: str = "DNS:localhost") -> Identity:
        signer: list[str | Path] = ["-CA", self.root, "-CAkey", self._own.key]
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={host}"]
        return _make_identity(self._folder, name, *signer, *extensions)


class TlsCluster(Cluster):
    """Its certificate names localhost, and no address."""

    def __init__(self, programs: Path, authority: Authority) -> None:
        self.authority = authority
        self.identity = authority.issue(f"server-{id(self)}")
        super().__init__(programs)
        for role in (TLS_ONLY, PLAIN_ONLY):
            self.admin.execute(f"create role {role.name} login password '{role.password}'")
        self.admin.execute(f"create role {BY_CERTIFICATE.name} login")

    def _initialise(self) -> None:
        super()._initialise()
        data = self.folder / "data"
        (data / "pg_hba.conf").write_text(_HBA)
        with (data / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
        for source, name in (
            (self.identity.cert, "server.crt"),
            (self.identity.key, "server.key"),
            (self.authority.root, "root.crt"),
        ):
            shutil.copy(source, data / name)
            if account := unprivileged():
                os.chown(data / name, account["user"], account["group"])


def open_over_tls(
    target: Target,
    root: Path,
    direct: bool = False,
    alpn: Sequence[str] = ("postgresql",),
    identity: Identity | None = None,
) -> Wire:
    """A connection that has finished its handshake with localhost. Its cancels use TLS too."""
    context = ssl.create_default_context(cafile=root)
    if alpn:
        context.set_alpn_protocols(alpn)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)

    def dial() -> socket.socket:
        with target.dial() as plain:
            plain.settimeout(PATIENCE_S)
            if not direct:
                plain.sendall(SSL_REQUEST)
                assert plain.recv(1) == b"S"
            return context.wrap_socket(plain, server_hostname="localhost")

    wire = Wire(dial)
    target.cleanup.callback(wire.close)
    return wire
