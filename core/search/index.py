"""Open and write the Tantivy index. It stores no text, only addresses in the archive."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tantivy
from tantivy import FieldType, Occur, Query

from unspool.core.config.paths import Store
from unspool.core.errors import CacheDamaged
from unspool.core.search.documents import METADATA_SEQ
from unspool.core.search.tokens import MAX_WORD_BYTES

# The fields that locate a hit. "place" is `SearchDocument.packed_address`.
ADDRESS_FIELDS = ("log", "seq", "place", "result_offset", "ts")

_HEAP_BYTES_PER_THREAD = 48_000_000
_LOCK_FILE_NAME = ".tantivy-meta.lock"
_OPEN_RETRY_COUNT = 20
_OPEN_RETRY_DELAY_SECONDS = 0.1


def _build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="words")
    builder.add_text_field("file", tokenizer_name="words")
    builder.add_text_field("facets", tokenizer_name="words", index_option="basic")
    for name in (*ADDRESS_FIELDS, "line"):
        builder.add_unsigned_field(name, indexed=name == "log", fast=True)
    builder.add_float_field("weight", fast=True)
    return builder.build()


SCHEMA = _build_schema()


@contextmanager
def translate_index_errors() -> Iterator[None]:
    """Re-raise an error from Tantivy as `CacheDamaged`. This is the only classifier of its errors.

    Tantivy has no exception types. It raises a plain `ValueError`, or it panics. PyO3's
    `PanicException` derives from `BaseException` and cannot be imported, so it is matched by name.
    """
    try:
        yield
    except BaseException as error:
        if type(error) is ValueError or type(error).__name__ == "PanicException":
            raise CacheDamaged(f"cannot use the search index: {error}") from error
        raise


def open_index(directory: Path, create: bool = False) -> tantivy.Index:
    """Open the index in `directory`. With `create`, first create it if it does not exist."""
    if create:
        directory.mkdir(parents=True, exist_ok=True)
        index = tantivy.Index(SCHEMA, str(directory))
    else:
        index = tantivy.Index.open(str(directory))
    index.config_reader("manual")
    analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
    analyzer = analyzer.filter(tantivy.Filter.remove_long(MAX_WORD_BYTES))
    index.register_tokenizer("words", analyzer.build())
    return index


def open_searcher(store: Store) -> tantivy.Searcher:
    """Return a searcher on the last commit. A read-only `store` is opened through its links."""
    if store.is_writable() or not store.index_links.exists():
        return open_index(store.index).searcher()
    # A running sync updates the links just after the files, so they can be stale for a short time.
    for _ in range(_OPEN_RETRY_COUNT):
        with suppress(CacheDamaged), translate_index_errors():
            return open_index(store.index_links).searcher()
        time.sleep(_OPEN_RETRY_DELAY_SECONDS)
    return open_index(store.index_links).searcher()


def link_index(store: Store) -> None:
    """Mirror the index as symbolic links in `store.index_links`, with /dev/null as the lock file.

    Tantivy opens its lock file for writing even to read, which fails in a read-only store.
    """
    directory = store.index_links
    target_by_name = {
        name: f"../{store.index.name}/{name}"
        for name in os.listdir(store.index)
        if not name.endswith(".lock")
    }
    target_by_name[_LOCK_FILE_NAME] = os.devnull
    with suppress(OSError):  # some file systems have no symbolic links
        directory.mkdir(exist_ok=True)
        existing_names = set(os.listdir(directory))
        for name in target_by_name.keys() - existing_names:
            (directory / name).symlink_to(target_by_name[name])
        for name in existing_names - target_by_name.keys():
            (directory / name).unlink()


def build_and_query(*queries: Query) -> Query:
    """Return a query for the documents that match all `queries`."""
    return Query.boolean_query([(Occur.Must, query) for query in queries])


def build_or_query(*queries: Query) -> Query:
    """Return a query for the documents that match any of `queries`."""
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def build_logs_query(log_keys: Iterable[int]) -> Query:
    """Return a query for the documents of the logs with `log_keys`."""
    return Query.term_set_query(SCHEMA, "log", list(log_keys))


def build_range_query(field: str, first: int | None, last: int | None) -> Query:
    """Return a query for `first` <= `field` <= `last`. None leaves that end unbounded."""
    return Query.range_query(SCHEMA, field, FieldType.Unsigned, first, last)


class IndexWriter:
    """Adds and removes documents.

    A sync that crashes between the index commit and the manifest commit repeats its changes. It
    removes documents before it adds them, so repetition is safe.
    """

    def __init__(self, store: Store, create: bool, threads: int) -> None:
        self._store = store
        index = open_index(store.index, create)
        self._writer = index.writer(_HEAP_BYTES_PER_THREAD * threads, threads)

    def add_documents(self, documents: bytes) -> None:
        """Add `documents`, which has one JSON-encoded `SearchDocument` on each line."""
        for line in documents.splitlines():
            self._writer.add_json(line.decode())

    def remove_log(self, log_key: int) -> None:
        """Remove every document of a log."""
        self._writer.delete_documents_by_query(Query.term_query(SCHEMA, "log", log_key))

    def remove_items(self, log_key: int, from_seq: int, other_seqs: Iterable[int]) -> None:
        """Remove a log's items from `from_seq` onwards, and those in `other_seqs`."""
        ranges = [build_range_query("seq", from_seq, METADATA_SEQ - 1)]
        ranges += [build_range_query("seq", seq, seq) for seq in other_seqs]
        self._remove_matches(log_key, build_or_query(*ranges))

    def remove_lines_before(self, log_key: int, line: int) -> None:
        """Remove a log's items that start before `line`."""
        self._remove_matches(log_key, build_range_query("line", None, line - 1))

    def remove_metadata_documents(self, log_key: int) -> None:
        """Remove a log's title, notes, gist and topics."""
        self._remove_matches(log_key, build_range_query("seq", METADATA_SEQ, None))

    def commit(self) -> None:
        """Write the changes to disk and make them visible to new searchers."""
        self._writer.commit()
        link_index(self._store)

    def close(self) -> None:
        """Discard uncommitted changes, and wait for segment merges to finish."""
        self._writer.wait_merging_threads()
        link_index(self._store)

    def _remove_matches(self, log_key: int, query: Query) -> None:
        log_query = Query.term_query(SCHEMA, "log", log_key)
        self._writer.delete_documents_by_query(build_and_query(log_query, query))
