"""Scrapy's CSV feed export, with no cell that a spreadsheet would run."""

from collections.abc import Mapping
from typing import Any

from scrapy.exporters import CsvItemExporter

from engine.spreadsheets import cell


class SpreadsheetExporter(CsvItemExporter):
    def serialize_field(self, field: Mapping[str, Any], name: str, value: Any) -> Any:
        return cell(super().serialize_field(field, name, value))
