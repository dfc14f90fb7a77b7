"""An OAI-PMH repository in memory, served by the oai-repo package, for the tests and the benchmark."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import oai_repo
from lxml import etree

_OAI = "http://www.openarchives.org/OAI/2.0/"


class Work(NamedTuple):
    fields: dict[str, str] | None  # None once it is deleted.
    changed_at: datetime
    sets: tuple[str, ...] = ()


class Catalogue(oai_repo.DataInterface):  # type: ignore[misc]
    def __init__(
        self,
        works: dict[str, Work],
        page_size: int = 100,
        friends: Sequence[str] = (),
        *,
        by_second: bool = True,
        deletions: str = "persistent",
    ) -> None:
        self.works, self.limit = works, page_size
        listed = "".join(f"<baseURL>{url}</baseURL>" for url in friends)
        self._identify = oai_repo.Identify(
            repository_name="Test",
            base_url="http://example.org/oai",
            admin_email=["admin@example.org"],
            earliest_datestamp="2020-01-01T00:00:00Z" if by_second else "2020-01-01",
            deleted_record=deletions,
            granularity="YYYY-MM-DDThh:mm:ssZ" if by_second else "YYYY-MM-DD",
            description=[f'<friends xmlns="{_OAI}friends/">{listed}</friends>'.encode()],
        )

    def answer(self, arguments: dict[str, str]) -> bytes:
        reply = oai_repo.OAIRepository(self).process(dict(arguments))
        for header in reply.root().iter("header"):  # The package leaves deletions unmarked.
            if self.works[header.findtext("identifier")].fields is None:
                header.set("status", "deleted")
        return bytes(reply)

    def get_identify(self) -> Any:
        return self._identify

    def is_valid_identifier(self, identifier: str) -> bool:
        return identifier in self.works

    def get_metadata_formats(self, identifier: str | None = None) -> list[Any]:
        return [oai_repo.MetadataFormat("oai_dc", f"{_OAI}oai_dc.xsd", f"{_OAI}oai_dc/")]

    def get_record_header(self, identifier: str) -> Any:
        work = self.works[identifier]
        return oai_repo.RecordHeader(identifier, work.changed_at, list(work.sets))

    def get_record_metadata(self, identifier: str, metadataprefix: str) -> Any:
        record = etree.Element(f"{{{_OAI}oai_dc/}}dc")
        for name, value in (self.works[identifier].fields or {}).items():
            etree.SubElement(record, f"{{http://purl.org/dc/elements/1.1/}}{name}").text = value
        return record

    def get_record_abouts(self, identifier: str) -> list[Any]:
        return []

    def list_identifiers(
        self,
        metadataprefix: str,
        filter_from: datetime | None = None,
        filter_until: datetime | None = None,
        filter_set: str | None = None,
        cursor: int = 0,
    ) -> tuple[list[str], int, None]:
        names = [
            name
            for name, work in self.works.items()
            if (filter_from or work.changed_at) <= work.changed_at <= (filter_until or work.changed_at)
            and filter_set in (None, *work.sets)
        ]
        return names[cursor : cursor + self.limit], len(names), None
