"""Load the SQL files of reports and checks. Each begins with a header of comment lines."""

from itertools import takewhile
from pathlib import Path

from msgspec import Struct


class SqlFile(Struct):
    """One query and its header."""

    name: str  # the file name without `.sql`
    header: list[str]  # the leading comment lines, without their `--`
    sql: str  # the entire file, without a final semicolon, so that it can be a subquery


def load_sql_files(directory_name: str) -> list[SqlFile]:
    """Load the `.sql` files in the subdirectory `directory_name` of this package, by name."""
    sql_files = []
    for path in sorted((Path(__file__).parent / directory_name).glob("*.sql")):
        text = path.read_text("utf-8")
        comments = takewhile(lambda line: line.startswith("--"), text.splitlines())
        header = [line.lstrip("- ") for line in comments]
        sql = text.rstrip().removesuffix(";")
        sql_files.append(SqlFile(name=path.stem, header=header, sql=sql))
    return sql_files
