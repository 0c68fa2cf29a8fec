"""Varied reads get the same bytes through the default policy as directly."""

import pytest

from harness.conversation import transcript
from harness.messages import SYNC, bind, describe_portal, execute, parse
from harness.queries import SHOP, queries


@pytest.mark.parametrize("corpus", ["analytic", "catalog"])
def test_reads_are_the_same_as_directly(db, serve, corpus):
    db.execute(SHOP)
    direct, client = db.wire(), serve().wire()
    assert len(queries(corpus, db.version)) > 80

    for sql in queries(corpus, db.version):
        both_protocols = [sql, parse(sql) + bind() + describe_portal() + execute() + SYNC]
        expected = transcript(direct, both_protocols)
        assert not [line for line in expected if line.startswith("E")], sql
        assert transcript(client, both_protocols) == expected, sql
