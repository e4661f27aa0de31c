"""Tables as spreadsheets save them: CSV or xlsx."""

from fastmargin.io.tables.reading import SUFFIXES, column_name, read_table
from fastmargin.io.tables.rows import Row

__all__ = ["SUFFIXES", "Row", "column_name", "read_table"]
