"""Gives a duplicate a document of its own again, when the page that stood for it is about to go or be hidden."""

from dataclasses import replace

from engine.frontier import copies, queue
from engine.frontier.copies import Folded
from engine.frontier.database import chunks
from engine.index import bulk, reading
from engine.policy.order import URGENT
from engine.upkeep import prints
from engine.upkeep.stores import Stores
from engine.upkeep.twins import record_at


def unfold(stores: Stores, groups: list[list[Folded]]) -> list[str]:
    """Each group has one original. Its first page gets that one's text, and the rest are folded into it.

    Returns the URLs that got a document.
    """
    unfolded = []
    for batch in chunks(groups, 200):
        by_original = {group[0].original_url: group for group in batch}
        for originals in reading.record_batches(stores.cluster, list(by_original)):
            records = {}
            for url, original in originals.items():
                first = by_original[url][0]
                # Where the two differ, the original's words are not for this page's readers.
                if first.is_exact or first.private or not original.private:
                    records[url] = replace(
                        record_at(stores.database, first.id, first.url, first.version, original), private=first.private
                    )
            answers = stores.writer.write([bulk.put(stores.cluster.index, record) for record in records.values()])
            for (url, record), answer in zip(records.items(), answers, strict=True):
                if not any(answer):
                    copies.unfold(stores.database, by_original.pop(url), prints.of(record))
                    unfolded.append(record.url)
        if left := [page.id for group in by_original.values() for page in group]:
            for chunk in chunks(left):
                with stores.database.write() as connection:
                    copies.forget(connection, chunk)
            queue.bring_forward_ids(stores.database, left, URGENT)
    return unfolded
