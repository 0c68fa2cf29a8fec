"""What a client can send, as bytes. Join them with + or pass several to `Wire.send`."""

import struct
from collections.abc import Iterable, Sequence

Text = str | bytes

PROTOCOL_3_0 = 3 << 16
PROTOCOL_3_2 = 3 << 16 | 2
CANCEL_CODE = 80877102
SSL_REQUEST = struct.pack("!II", 8, 80877103)
GSSENC_REQUEST = struct.pack("!II", 8, 80877104)


def _encode(text: Text) -> bytes:
    return text.encode() if isinstance(text, str) else text


def cstring(text: Text) -> bytes:
    return _encode(text) + b"\0"


def _values(values: Sequence[Text | None]) -> bytes:
    parts = [struct.pack("!H", len(values))]
    for value in values:
        if value is None:
            parts.append(struct.pack("!i", -1))
        else:
            parts += [struct.pack("!i", len(_encode(value))), _encode(value)]
    return b"".join(parts)


def _formats(binary: bool) -> bytes:
    return struct.pack("!HH", 1, 1) if binary else struct.pack("!H", 0)


def header(kind: str, length: int) -> bytes:
    """`length` counts itself, as on the wire."""
    return kind.encode("latin-1") + struct.pack("!I", length)


def message(kind: str, body: bytes = b"") -> bytes:
    return header(kind, len(body) + 4) + body


def startup(parameters: Iterable[tuple[str, str]], version: int = PROTOCOL_3_0) -> bytes:
    body = b"".join(cstring(name) + cstring(value) for name, value in parameters) + b"\0"
    return struct.pack("!II", len(body) + 8, version) + body


def cancel_request(pid: int, key: bytes) -> bytes:
    return struct.pack("!III", len(key) + 12, CANCEL_CODE, pid) + key


def query(sql: Text) -> bytes:
    return message("Q", cstring(sql))


def parse(sql: Text, name: str = "", types: Sequence[int] = ()) -> bytes:
    oids = struct.pack(f"!H{len(types)}I", len(types), *types)
    return message("P", cstring(name) + cstring(sql) + oids)


def bind(
    *values: Text | None,
    statement: str = "",
    portal: str = "",
    binary_values: bool = False,
    binary_results: bool = False,
) -> bytes:
    names = cstring(portal) + cstring(statement)
    return message(
        "B", names + _formats(binary_values) + _values(values) + _formats(binary_results)
    )


def describe_statement(name: str = "") -> bytes:
    return message("D", b"S" + cstring(name))


def describe_portal(name: str = "") -> bytes:
    return message("D", b"P" + cstring(name))


def execute(portal: str = "", rows: int = 0) -> bytes:
    return message("E", cstring(portal) + struct.pack("!I", rows))


def close_statement(name: str = "") -> bytes:
    return message("C", b"S" + cstring(name))


def close_portal(name: str = "") -> bytes:
    return message("C", b"P" + cstring(name))


def run(sql: Text, *values: Text | None) -> bytes:
    """Parse, Bind and Execute on the unnamed statement and portal, with no Sync."""
    return parse(sql) + bind(*values) + execute()


def copy_data(data: Text) -> bytes:
    return message("d", _encode(data))


def copy_fail(reason: str) -> bytes:
    return message("f", cstring(reason))


def function_call(oid: int, *arguments: Text | None) -> bytes:
    """The arguments and the result are in text format."""
    return message("F", struct.pack("!IH", oid, 0) + _values(arguments) + struct.pack("!H", 0))


COPY_DONE = message("c")
FLUSH = message("H")
SYNC = message("S")
TERMINATE = message("X")
