"""The result of a query, and the descriptions of the public SQL views."""

from typing import Any

from msgspec import Struct

lazy from unspool.core.secrets.masking import mask_value


class Table(Struct):
    """The column names and rows that a query returned."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return one dict per row. A duplicate column name gets a suffix: `id`, `id_1`."""
        keys: list[str] = []
        for column in self.columns:
            key = column
            suffix = 0
            while key in keys:
                suffix += 1
                key = f"{column}_{suffix}"
            keys.append(key)
        return [dict(zip(keys, row, strict=True)) for row in self.rows]

    def mask_secrets(self) -> Table:
        """Return a masked copy. A column's name can identify its values as secrets."""
        masked_rows = mask_value(self.to_dicts())
        return Table(self.columns, [tuple(row.values()) for row in masked_rows])


class Column(Struct):
    """A column of a public view, with its DuckDB type."""

    name: str
    type: str


class View(Struct):
    """A public view, as `unspool schema` prints it."""

    name: str
    description: str
    columns: list[Column]

    @property
    def column_names(self) -> str:
        """The names of the columns, separated by commas."""
        return ", ".join(column.name for column in self.columns)
