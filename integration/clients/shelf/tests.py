"""Run by Django's own runner, through a proxy with max_rows of 20."""

from django.db import OperationalError, transaction
from django.test import TestCase, TransactionTestCase

from shelf.models import Book


def add_books(count):
    Book.objects.bulk_create((Book(title=str(n)) for n in range(count)), batch_size=20)


class InATransaction(TestCase):
    def test_ordinary_work(self):
        add_books(3)
        Book.objects.update_or_create(title="1", defaults={"facts": {"pages": 7}})
        self.assertEqual(Book.objects.select_for_update().get(facts__pages=7).title, "1")

    def test_trip_rolls_back_to_the_savepoint(self):
        add_books(21)
        with self.assertRaises(OperationalError) as trip, transaction.atomic():
            list(Book.objects.all())
        self.assertEqual(trip.exception.__cause__.pgcode, "54000")
        self.assertEqual(Book.objects.count(), 21)


class InAutocommit(TransactionTestCase):
    """Each test ends with TRUNCATE, and each iterator is a cursor WITH HOLD."""

    def test_iterator_within_the_budget(self):
        add_books(20)
        self.assertEqual(len(list(Book.objects.iterator(chunk_size=8))), 20)

    def test_iterator_over_the_budget(self):
        add_books(21)
        with self.assertRaises(OperationalError) as trip:
            list(Book.objects.iterator(chunk_size=8))
        self.assertEqual(trip.exception.__cause__.pgcode, "54000")
        self.assertEqual(Book.objects.count(), 21)
