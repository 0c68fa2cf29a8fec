"""Run by Django's runner, which gives each class to one worker under --parallel."""

from django.db.models import F
from django.test import TestCase, TransactionTestCase

from ledger.models import Entry

ENTRY_COUNT = 3000


def create_entries():
    Entry.objects.bulk_create(Entry(amount=0) for _ in range(ENTRY_COUNT))


class RolledBackTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        create_entries()

    def test_update_without_a_filter(self):
        self.assertEqual(Entry.objects.update(amount=1), ENTRY_COUNT)

    def test_delete_without_a_filter(self):
        self.assertEqual(Entry.objects.all().delete()[0], ENTRY_COUNT)


class CommittedTests(TransactionTestCase):
    """Django flushes every table with TRUNCATE after each test."""

    reset_sequences = True

    def setUp(self):
        self.assertEqual(Entry.objects.count(), 0)
        create_entries()

    def test_updates_over_the_hourly_budget(self):
        for _ in range(5):
            Entry.objects.update(amount=F("amount") + 1)
        self.assertEqual(Entry.objects.filter(amount=5).count(), ENTRY_COUNT)

    def test_delete_with_a_filter(self):
        self.assertEqual(Entry.objects.filter(id__gt=500).delete()[0], ENTRY_COUNT - 500)
