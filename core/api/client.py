"""`Client`, which returns the history as typed values with secrets masked."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, wraps
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate

import msgspec

from unspool.core.api.conversion import (
    build_file_change,
    build_session_detail,
    build_session_info,
    iter_entries,
    to_optional_datetime,
)
from unspool.core.api.types import Message, Page, SearchHit, SessionDetail, SessionInfo, ToolCall
from unspool.core.common.json_values import Record
from unspool.core.errors import BadInput
from unspool.core.facts.corrections import serialize_corrections
from unspool.core.facts.types import FileEvent, serialize_fact
from unspool.core.history import History
from unspool.core.model.thread import Thread
from unspool.core.secrets.json_lines import mask_values
from unspool.core.secrets.masking import mask_value
from unspool.core.sessions.project import Project
from unspool.core.views.records import serialize_summary
lazy from unspool.core.llm.insights import serialize_insight
lazy from unspool.core.reports.definition import ReportFilters
lazy from unspool.core.reports.writers import serialize_report

_REFRESH_INTERVAL_SECONDS = 2


def _run_after_refresh[**P, T](
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate[Client, P], T]:
    """Make `method` hold the client's lock, refresh if due, and recover from a damaged cache."""

    @wraps(method)
    def wrapper(self: Client, /, *arguments: P.args, **options: P.kwargs) -> T:
        with self._lock:
            if self._syncs_automatically and time.monotonic() > self._next_refresh_time:
                self.refresh()
            return self.history.run_with_cache_recovery(
                lambda: method(self, *arguments, **options), rebuild=lambda _: self.refresh()
            )

    return wrapper


class Client:
    """Read and tag the history of this machine. Failures are raised as `UnspoolError`.

    A `project` is a name or a directory, and None selects all projects. An `id` is a thread id,
    a unique prefix of one, or `latest`.
    """

    def __init__(
        self,
        home: str | PathLike[str] | History | None = None,
        *,
        raw: bool = False,
        sync: bool = True,
    ) -> None:
        """Open the stores in the directory `home`, by default the user's data directory.

        Secrets are masked unless `raw` is true. Each call syncs first unless `sync` is false.
        """
        if isinstance(home, History):
            self.history = home
        else:
            self.history = History(Path(home) if home else None)
        self.notes: list[str] = []  # the warnings of the last refresh
        self._raw = raw
        self._syncs_automatically = sync
        self._next_refresh_time = 0.0
        self._lock = threading.RLock()

    def refresh(self) -> list[str]:
        """Sync now, and return the warnings, such as that the store is read-only."""
        with self._lock:
            self.notes = self._mask_value(self.history.refresh())
            self._next_refresh_time = time.monotonic() + _REFRESH_INTERVAL_SECONDS
            return self.notes

    @_run_after_refresh
    def sessions(
        self, project: str | None = None, *, query: str = "", limit: int = 50, offset: int = 0
    ) -> Page[SessionInfo]:
        """Return the sessions that match the search `query`, latest first."""
        _validate_paging(offset, limit)
        sessions = self.history.search.list_sessions(query, project=project)
        catalog = self.history.stores.get_catalog()
        page_sessions = sessions[offset : offset + limit]
        items = [build_session_info(catalog, session) for session in page_sessions]
        return _build_page(self._mask_list(items), offset, total=len(sessions))

    @_run_after_refresh
    def session(self, id: str, *, outputs: bool = False) -> SessionDetail:
        """Return the content of the thread `id`. `outputs` includes the output of tool calls."""
        thread = self.history.sessions.resolve_thread(id)
        with self.history.facts.open_fact_snapshot() as snapshot:
            condition = f"operation <> 'read' AND {snapshot.build_thread_condition([thread])}"
            events = snapshot.load_facts(FileEvent, condition)
        entries = list(self._iter_entries(thread, outputs, offset=0))
        return build_session_detail(
            info=self.info(thread.id),
            entries=self._mask_list(entries),
            file_changes=self._mask_list([build_file_change(event) for event in events]),
        )

    @_run_after_refresh
    def info(self, id: str, *, project: str | None = None) -> SessionInfo:
        """Return the metadata of the thread `id`. `latest` is resolved within `project`."""
        thread = self._resolve_thread(id, project)
        return self._mask_value(build_session_info(self.history.stores.get_catalog(), thread))

    @_run_after_refresh
    def entries(
        self, id: str, *, outputs: bool = False, offset: int = 0
    ) -> Iterator[Message | ToolCall]:
        """Iterate over the messages and tool calls of the thread `id`, reading each on demand."""
        _validate_paging(offset, limit=0)
        thread = self.history.sessions.resolve_thread(id)
        return map(self._mask_value, self._iter_entries(thread, outputs, offset))

    @_run_after_refresh
    def summary(self, id: str, *, max_tokens: int = 500, project: str | None = None) -> str:
        """Summarize the thread `id` without a model. `latest` is resolved within `project`."""
        thread = self._resolve_thread(id, project)
        return self.history.projects.build_summary(thread, max_tokens, raw=self._raw)

    @_run_after_refresh
    def search(
        self, query: str, project: str | None = None, *, limit: int = 20, offset: int = 0
    ) -> Page[SearchHit]:
        """Return the hits for `query`, best first."""
        _validate_paging(offset, limit)
        search = self.history.search
        results = search.run_query(query, search.build_project_filters(project))
        hits = [
            SearchHit(
                thread_id=hit.thread.id,
                kind=hit.label,
                # A snippet is masked before it is truncated, which could hide a secret's pattern.
                snippet=results.get_snippet(hit, masked=not self._raw).text,
                ts=to_optional_datetime(hit.ts),
                project=hit.thread.project,
                title=hit.thread.title,
            )
            for hit in results.get_top_hits(offset + limit)[offset : offset + limit]
        ]
        total = results.total if results.is_complete else None
        return _build_page(self._mask_list(hits), offset, total)

    @_run_after_refresh
    def sql(
        self, query: str, project: str | None = None, *, limit: int | None = None
    ) -> list[Record]:
        """Return the rows of the SELECT `query`. With `project`, the views have only its rows."""
        if self._raw and project is None:
            table = self.history.sql.execute_query(query, limit)
        else:
            scope = self._resolve_project(project)
            table = self.history.sql.run_sandboxed_query(query, scope, limit, raw=self._raw)
        return table.to_dicts()

    @_run_after_refresh
    def report(
        self,
        name: str,
        project: str | None = None,
        *,
        since: str | None = None,
        until: str | None = None,
        parameters: Mapping[str, int | str] | None = None,
    ) -> Record:
        """Run the report `name`, and return a dict with its `rows` and its `caveat`."""
        scope = self._resolve_project(project)
        filters = ReportFilters(
            since=since,
            until=until,
            project=scope.path if scope else None,
            parameters=parameters or {},
            is_exact=True,
        )
        return self._mask_value(serialize_report(self.history.reports.run_report(name, filters)))

    @_run_after_refresh
    def recent(
        self, kind: str, project: str | None = None, *, limit: int = 20, issue: str | None = None
    ) -> list[Record]:
        """Return the latest records of `kind`, which is any value of the `kind:` search filter."""
        filters = self.history.search.build_project_filters(project)
        if issue:
            filters.append(("issue", issue))
        facts = self.history.facts.list_recent(kind, limit, filters)
        return self._mask_list([serialize_fact(fact) for fact in facts])

    @_run_after_refresh
    def corrections(self, project: str | None = None) -> list[Record]:
        """Return the user's corrections of an agent, the most repeated first."""
        filters = self.history.search.build_project_filters(project)
        return self._mask_list(serialize_corrections(self.history.corrections.list_groups(filters)))

    @_run_after_refresh
    def blame(self, sha_or_path: str, project: str | None = None) -> list[Record]:
        """Return the commit with a sha, or the writes to a path, each with its `thread_id`."""
        scope = self._resolve_project(project)
        facts = self.history.facts.find_blame(sha_or_path)
        if scope:
            thread_ids = {thread.id for thread in scope.threads}
            facts = [fact for fact in facts if fact.thread.id in thread_ids]
        return self._mask_list([serialize_fact(fact) for fact in facts])

    @_run_after_refresh
    def uncommitted(self, project: str | None = None) -> list[Record]:
        """Return the files that sessions wrote and that git now reports as dirty."""
        scope = self._resolve_project(project)
        if scope:
            threads = scope.threads
        else:
            threads = list(self.history.stores.get_catalog().threads.values())
        records: list[Record] = [
            {
                "thread_id": file.thread.id,
                "path": file.path,
                "status": file.status,
                "ts": to_optional_datetime(file.ts),
            }
            for file in self.history.facts.list_uncommitted_files(threads)
        ]
        return self._mask_list(records)

    @_run_after_refresh
    def topics(self, id: str) -> Record | None:
        """Return the stored gist and topics of the thread `id`, or None. No model is called."""
        thread = self.history.sessions.resolve_thread(id)
        summary = self.history.stores.get_catalog().summaries.get(thread.id)
        return self._mask_value(serialize_summary(summary)) if summary else None

    @_run_after_refresh
    def insights(
        self, project: str | None = None, *, types: Iterable[str] = (), extract: str | None = None
    ) -> list[Record]:
        """Return the stored insights of `project`, limited to `types` if there are any.

        With a thread id as `extract`, call the model for that thread and return only its insights.
        """
        threads = self.history.search.list_threads(project, issue=None)
        if extract:
            threads = [self.history.sessions.resolve_thread(extract, project)]
            self.history.llm.extract_insights(threads)
        insights = self.history.llm.list_insights(threads, tuple(types))
        return self._mask_list([serialize_insight(insight) for insight in insights])

    @_run_after_refresh
    def summarize(self) -> Record:
        """Run one pass of the model over the summary queue, within the daily budget."""
        return self._mask_value(msgspec.structs.asdict(self.history.llm.summarize_queue()))

    @_run_after_refresh
    def tag(self, id: str, tags: Iterable[str], *, remove: bool = False) -> list[str]:
        """Set or `remove` tags of the form `key` or `key=value`. Return the thread's tags."""
        thread = self.history.sessions.resolve_thread(id)
        if isinstance(tags, str):
            tags = [tags]
        self.history.sessions.tag_thread(thread, tags, remove=remove)
        thread_tags = self.history.stores.get_catalog().get_thread_tags(thread)
        return self._mask_value([str(tag) for tag in thread_tags])

    def _iter_entries(
        self, thread: Thread, outputs: bool, offset: int
    ) -> Iterator[Message | ToolCall]:
        transcript = self.history.sessions.load_transcript(thread, with_texts=True)
        read_body = partial(self.history.sessions.read_body, transcript) if outputs else None
        return iter_entries(transcript, read_body, offset)

    def _resolve_thread(self, thread_id: str, project: str | None) -> Thread:
        self._resolve_project(project)  # reject a bad name even if the id is explicit
        return self.history.sessions.resolve_thread(thread_id, project)

    def _resolve_project(self, project: str | None) -> Project | None:
        return None if project is None else self.history.sessions.resolve_project(project)

    def _mask_value[T](self, value: T) -> T:
        return value if self._raw else mask_value(value)

    def _mask_list[T](self, values: list[T]) -> list[T]:
        return values if self._raw else mask_values(values)


def encode_json(value: Any) -> bytes:
    """Encode a result of the API as compact JSON. Unsupported types are converted to strings."""
    return msgspec.json.encode(value, enc_hook=str)


def _validate_paging(offset: int, limit: int) -> None:
    for name, value in (("offset", offset), ("limit", limit)):
        if value < 0:
            raise BadInput(f"invalid {name} {value}; expected 0 or more")


def _build_page[T](items: list[T], offset: int, total: int | None) -> Page[T]:
    end = offset + len(items)
    has_more = bool(items) and (total is None or end < total)
    return Page(items=items, total=total, next_offset=end if has_more else None)
