"""The client's side of SCRAM-SHA-256 (RFC 5802), without channel binding."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode


def _sign(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


class ScramClient:
    def __init__(self, password: str) -> None:
        self._password = password.encode()
        self._first_bare = b"n=,r=" + b64encode(secrets.token_bytes(18))
        self._server_final = b""

    def first(self) -> bytes:
        return b"n,," + self._first_bare

    def final(self, server_first: bytes) -> bytes:
        offer = {part[:1]: part[2:] for part in server_first.split(b",")}
        salted = hashlib.pbkdf2_hmac(
            "sha256", self._password, b64decode(offer[b"s"]), int(offer[b"i"])
        )
        without_proof = b"c=biws,r=" + offer[b"r"]
        transcript = b",".join([self._first_bare, server_first, without_proof])
        client_key = _sign(salted, b"Client Key")
        signature = _sign(hashlib.sha256(client_key).digest(), transcript)
        proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
        self._server_final = b"v=" + b64encode(_sign(_sign(salted, b"Server Key"), transcript))
        return without_proof + b",p=" + b64encode(proof)

    def verify(self, server_final: bytes) -> None:
        assert server_final == self._server_final, "the server does not know the password"
