"""Scripts to play to the server and to the proxy, so that the answers can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.messages import query
from harness.replies import Message, Replies
from harness.wire import Wire


@dataclass(frozen=True)
class Say:
    """Sends `data`, and listens until `count` messages of the kinds in `until` have come."""

    data: bytes
    until: str = "Z"
    count: int = 1


# Text is a simple Query. Text and bytes are both answered by one ReadyForQuery.
Step = str | bytes | Say
Conversation = Sequence[Step]


def play(client: Wire, conversation: Conversation) -> Replies:
    replies = Replies()
    for step in conversation:
        data = query(step) if isinstance(step, str) else step
        say = data if isinstance(data, Say) else Say(data)
        client.send(say.data)
        replies += client.read_until(say.until, say.count)
    return replies


# Behind the proxy these come from another place, so the server's file, line and routine differ:
# no transaction in progress, transaction is aborted, and there is no parameter.
_RAISED_ELSEWHERE = ("25P01", "25P02", "42P02")


def _line(reply: Message) -> str:
    if reply.kind in "EN":
        fields = reply.report().fields
        if fields["C"] in _RAISED_ELSEWHERE:
            fields = {key: text for key, text in fields.items() if key not in "FLR"}
        return f"{reply.kind} {fields}"
    # A notification starts with its sender's pid, which no two sessions share.
    return f"{reply.kind} {reply.body[4:] if reply.kind == 'A' else reply.body!r}"


def transcript(client: Wire, conversation: Conversation) -> list[str]:
    """Every byte of every reply, a message to a line so that a failure shows a useful diff."""
    return [_line(reply) for reply in play(client, conversation)]
