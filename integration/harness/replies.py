"""What a server answers, and ways to state it briefly in an assertion."""

import itertools
import json
import struct
from dataclasses import dataclass
from typing import Any


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Report:
    """An ErrorResponse or a NoticeResponse."""

    fields: dict[str, str]

    @property
    def severity(self) -> str:
        return self.fields["S"]

    @property
    def sqlstate(self) -> str:
        return self.fields["C"]

    @property
    def message(self) -> str:
        return self.fields["M"]

    @property
    def text(self) -> str:
        """The message, the detail and the hint together."""
        return "\n".join(self.fields[key] for key in "MDH" if key in self.fields)

    @property
    def from_proxy(self) -> bool:
        return self.message.startswith("pgtether: ")

    @property
    def detail(self) -> dict[str, Any]:
        """The JSON that the proxy puts in its own errors."""
        assert self.from_proxy, f"the server raised this itself: {self.fields}"
        return dict(json.loads(self.fields["D"]))

    @property
    def code(self) -> str:
        return str(self.detail["code"])


@dataclass(frozen=True, repr=False)
class Message:
    kind: str
    body: bytes

    def __repr__(self) -> str:
        return f"{self.kind} {self.body[:300]!r}"

    @property
    def size(self) -> int:
        return len(self.body) + 5

    def report(self) -> Report:
        fields = (field for field in self.body.split(b"\0") if field)
        return Report({chr(field[0]): _text(field[1:]) for field in fields})

    def values(self) -> list[bytes | None]:
        """The columns of a DataRow."""
        values: list[bytes | None] = []
        offset = 2
        while offset < len(self.body):
            (length,) = struct.unpack_from("!i", self.body, offset)
            offset += 4
            values.append(None if length < 0 else self.body[offset : offset + length])
            offset += max(length, 0)
        return values

    def brief(self) -> str:
        if self.kind == "E":
            report = self.report()
            return f"{'FATAL' if report.severity == 'FATAL' else 'E'}({report.sqlstate})"
        if self.kind == "Z":
            return f"Z({_text(self.body)})"
        return self.kind


class Replies(list[Message]):
    def of(self, kinds: str) -> "Replies":
        return Replies(message for message in self if message.kind in kinds)

    def without(self, kinds: str) -> "Replies":
        return Replies(message for message in self if message.kind not in kinds)

    @property
    def summary(self) -> str:
        """Such as "T D*10 E(54000) Z(I)", in the protocol's own letters."""
        runs = itertools.groupby(message.brief() for message in self)
        counted = ((brief, len(list(run))) for brief, run in runs)
        return " ".join(brief if count == 1 else f"{brief}*{count}" for brief, count in counted)

    @property
    def errors(self) -> list[Report]:
        return [message.report() for message in self.of("E")]

    @property
    def error(self) -> Report:
        assert len(self.errors) == 1, f"expected one error in: {self.summary} {self.errors}"
        return self.errors[0]

    @property
    def notices(self) -> list[Report]:
        return [message.report() for message in self.of("N")]

    @property
    def rows(self) -> list[tuple[str | None, ...]]:
        return [
            tuple(None if value is None else _text(value) for value in message.values())
            for message in self.of("D")
        ]

    @property
    def tags(self) -> list[str]:
        return [_text(message.body[:-1]) for message in self.of("C")]

    @property
    def parameters(self) -> dict[str, str]:
        pairs = (message.body.split(b"\0") for message in self.of("S"))
        return {_text(name): _text(value) for name, value, _ in pairs}

    @property
    def status(self) -> str:
        """The last ReadyForQuery's transaction status: I, T or E."""
        return _text(self.of("Z")[-1].body)

    def succeeded(self) -> "Replies":
        assert not self.errors, f"{self.summary}: {self.errors}"
        return self
