"""SQL of a wanted size, and the tables that it names."""

from collections.abc import Iterator
from itertools import count

TABLES = """
create table item (id bigint primary key, name text);
insert into item select n, md5(n::text) from generate_series(1, 10000) n;
create unlogged table note (id bigint, body text)
"""

_BODY = "It''s a line of about the length that an address or a remark would have."


def _join(parts: Iterator[str], separator: str, kilobytes: int) -> str:
    taken, length = [], 0
    while length < kilobytes * 1024:
        taken.append(next(parts))
        length += len(taken[-1]) + len(separator)
    return separator.join(taken)


def in_list(kilobytes: int) -> str:
    keys = (str(n) for n in count(10**11))
    return f"select * from item where id in ({_join(keys, ', ', kilobytes)})"


def values(kilobytes: int) -> str:
    return "insert into note values " + _join(
        (f"({n}, '{_BODY}')" for n in count()), ", ", kilobytes
    )


def inserts(kilobytes: int) -> str:
    return _join((f"insert into note values ({n}, '{_BODY}')" for n in count()), ";\n", kilobytes)


def selects(kilobytes: int) -> str:
    return _join((f"select '{_BODY}' from item where id = {n}" for n in count()), ";\n", kilobytes)


def string(kilobytes: int) -> str:
    return f"select length('{_join((_BODY for _ in count()), ' ', kilobytes)}')"


def do_block(kilobytes: int) -> str:
    return f"do $$ begin {inserts(kilobytes)}; end $$"


def columns(number: int) -> str:
    """Of 20 rows."""
    listed = ", ".join(f"id + {n} as column_{n}" for n in range(number))
    return f"select {listed} from item limit 20"
