"""What common work costs upstream, counted and not timed."""

from harness.relay import Relay
from harness.waiting import wait_until

SYNC = b"S\0\0\0\4"
ADVISORY_LOCKS = "select count(*) from pg_locks where locktype = 'advisory'"
CONNECTION_CHECK = b"client_connection_check_interval\0"


class CountingRelay(Relay):
    round_trips = 0

    def _send(self, destination, data):
        self.round_trips += data.count(SYNC)
        super()._send(destination, data)


class ServerWithoutConnectionCheck(CountingRelay):
    """A server on a system that lacks it refuses the value, as any refuses one out of range."""

    def _first_packet(self, client):
        packet = super()._first_packet(client)
        return packet.replace(CONNECTION_CHECK + b"500ms", CONNECTION_CHECK + b"-5000")


class SilentAfterALock(Relay):
    def _send(self, destination, data):
        if b"select pg_advisory_lock" in data:
            self.faults.drop_replies = "Z"
        super()._send(destination, data)


def round_trips_of_a_read(relay, client):
    before = relay.round_trips
    assert client.sql("select pg_advisory_lock(1)::text").rows == [[""]]
    return relay.round_trips - before


def test_an_mcp_read_takes_one_round_trip_with_its_reset(db, mcp):
    relay = CountingRelay(db)
    client = mcp(relay.target)
    client.sql("select 1")

    assert [round_trips_of_a_read(relay, client) for _ in range(3)] == [1, 1, 1]
    assert client.sql(ADVISORY_LOCKS).rows == [[0]]
    assert len(relay.startups) == 1


def test_an_mcp_read_does_not_wait_for_its_reset(db, mcp):
    relay = SilentAfterALock(db)
    client = mcp(relay.target)
    (first,) = client.sql("select pg_backend_pid()").rows

    assert client.sql("select pg_advisory_lock(1)::text").result["is_complete"]
    wait_until(lambda: db.value(ADVISORY_LOCKS) == 0, "the lock is free, with no further call")

    db.wait_until_gone(first[0])
    relay.faults.drop_replies = ""
    assert client.sql("select pg_backend_pid()").rows != [first]


def test_a_server_without_the_connection_check_costs_one_more_login(db, mcp):
    relay = ServerWithoutConnectionCheck(db)
    client = mcp(relay.target)

    assert client.sql("show client_connection_check_interval").rows == [["0"]]
    assert round_trips_of_a_read(relay, client) == 1
    assert len(relay.startups) == 2
