"""A pytest suite that creates its own database, and exceeds each default write budget in it.

The file's name does not match `test_*.py`, so pytest collects it only when given its path.
"""

import psycopg
import pytest

DATABASE = "test_suite"
ROW_COUNT = 12_000


@pytest.fixture(scope="session")
def database():
    with psycopg.connect(autocommit=True) as maintenance:
        maintenance.execute(f"drop database if exists {DATABASE}")
        maintenance.execute(f"create database {DATABASE}")
        yield DATABASE
        maintenance.execute(f"drop database {DATABASE}")


@pytest.fixture
def connection(database):
    """Resets the schema, with the rows that the previous test left in it."""
    with psycopg.connect(dbname=database, autocommit=True) as connection:
        connection.execute("drop schema if exists app cascade; create schema app")
        connection.execute("create table app.events (id int)")
        connection.execute("insert into app.events select generate_series(1, %s)", [ROW_COUNT])
        yield connection


def count_events(connection):
    return connection.execute("select count(*) from app.events").fetchone()[0]


def test_update(connection):
    assert connection.execute("update app.events set id = -id").rowcount == ROW_COUNT


def test_delete(connection):
    with connection.transaction():
        connection.execute("delete from app.events where id > %s", [1])
    assert count_events(connection) == 1


def test_truncate(connection):
    connection.execute("truncate app.events")
    assert count_events(connection) == 0


def test_insert(connection):
    connection.execute("insert into app.events select generate_series(1, 110000)")
    assert count_events(connection) == ROW_COUNT + 110_000
