"""The first-in, first-out queue of threads whose summary is missing or stale."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
lazy import filelock

from unspool.core.common.dates import get_now_ms
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.settings import ModelSetting
from unspool.core.errors import BadInput, BadReply, ModelUnavailable, OverBudget, StoreBusy
from unspool.core.model.llm import QueuedThread, get_thread_extent
from unspool.core.model.thread import Thread
from unspool.core.sessions.stores import Stores
lazy from unspool.core.llm.budgeted_client import BudgetedClient
lazy from unspool.core.llm.topics import summarize_thread

_MAX_ATTEMPTS = 3

# A thread is "cooling" during the cooldown after its last summary, and "parked" once it has
# used all its attempts.
type QueueState = Literal["waiting", "cooling", "parked"]


class QueueEntry(Struct):
    """A queued thread, with its state and its stored position and attempt count."""

    thread: Thread
    state: QueueState
    record: QueuedThread


class QueuePassResult(Struct):
    """The outcome of one pass over the queue. Field names are `--json` keys."""

    summarised: list[str] = []  # thread ids
    failed: dict[str, str] = {}  # error messages by thread id
    stopped: str | None = None  # the error message, if the pass ended early
    is_fault: bool = False  # whether the model, and not the budget, stopped the pass
    calls: int = 0
    waiting: int = 0  # entries that are waiting or cooling after the pass
    parked: int = 0


def list_queue_entries(stores: Stores) -> list[QueueEntry]:
    """Return the queue in the order of the next pass, without storing anything.

    Threads that are not queued yet go to the back, the most recently active first.
    """
    catalog = stores.get_catalog()
    stored_records = stores.annotations.load_llm_records(QueuedThread)
    cooldown_ms = (stores.settings.model or ModelSetting()).cooldown_minutes * 60_000
    position = max((record.position for record in stored_records.values()), default=0)
    threads = sorted(catalog.threads.values(), key=lambda thread: (-(thread.ended or 0), thread.id))
    entries = []
    for thread in threads:
        summary = catalog.summaries.get(thread.id)
        if thread.subagent or not thread.totals.turns or (summary and summary.is_current(thread)):
            continue
        position += 1
        record = stored_records.get(thread.id)
        if record is None:
            record = QueuedThread(id=thread.id, thread_id=thread.id, position=position)
        elif record.attempts and record.extent != get_thread_extent(thread):
            record = replace(record, attempts=0)  # the thread has changed since it last failed

        state: QueueState = "waiting"
        if record.attempts >= _MAX_ATTEMPTS:
            state = "parked"
        elif summary and summary.extent and get_now_ms() - summary.ts < cooldown_ms:
            state = "cooling"
        entries.append(QueueEntry(thread, state, record))
    return sorted(entries, key=lambda entry: entry.record.position)


def requeue_parked_threads(stores: Stores, thread: Thread | None) -> int:
    """Reset the attempts of the parked `thread`, or of all for None. Return how many were reset."""
    records = [
        replace(entry.record, attempts=0)
        for entry in list_queue_entries(stores)
        if entry.state == "parked" and (thread is None or thread.id == entry.thread.id)
    ]
    stores.annotations.save_llm_records(records)
    return len(records)


def run_queue_pass(client: BudgetedClient, progress: ProgressCallback | None) -> QueuePassResult:
    """Summarize up to `pass_size` queued threads. `progress` is called before each thread."""
    with _acquire_queue_lock(client.stores):
        entries = list_queue_entries(client.stores)
        _store_queue(client.stores, entries)
        result = _summarize_entries(client, entries, progress)
    states = [entry.state for entry in list_queue_entries(client.stores)]
    result.calls = client.call_count
    result.parked = states.count("parked")
    result.waiting = len(states) - result.parked
    return result


def _store_queue(stores: Stores, entries: list[QueueEntry]) -> None:
    """Make the stored queue records equal to those of `entries`."""
    stored_records = stores.annotations.load_llm_records(QueuedThread)
    changed_records = []
    for entry in entries:
        if stored_records.pop(entry.record.id, None) != entry.record:
            changed_records.append(entry.record)
    stores.annotations.save_llm_records(changed_records)
    stores.annotations.delete_llm_records(stored_records.values())


def _summarize_entries(
    client: BudgetedClient, entries: list[QueueEntry], progress: ProgressCallback | None
) -> QueuePassResult:
    """Summarize the `entries` that are due, and move each that fails to the back of the queue."""
    due_states = ("waiting", "cooling") if client.force else ("waiting",)
    due_entries = [entry for entry in entries if entry.state in due_states]
    due_entries = due_entries[: client.model.setting.pass_size]
    last_position = max((entry.record.position for entry in entries), default=0)
    result = QueuePassResult()
    for index, entry in enumerate(due_entries):
        if progress:
            progress(index, len(due_entries))
        try:
            summarize_thread(client, entry.thread)
        except OverBudget as error:
            result.stopped = str(error)
            break
        except (ModelUnavailable, BadReply, BadInput) as error:
            # An outage says nothing about this thread, so it does not count as an attempt.
            is_outage = isinstance(error, ModelUnavailable)
            last_position += 1
            record = replace(
                entry.record,
                position=last_position,
                extent=get_thread_extent(entry.thread),
                attempts=entry.record.attempts if is_outage else entry.record.attempts + 1,
                error=str(error),
            )
            client.store_record(record, [entry.thread])
            if is_outage:
                result.stopped = str(error)
                result.is_fault = True
                break
            result.failed[entry.thread.id] = str(error)
        else:
            client.annotations.delete_llm_records([entry.record])
            result.summarised.append(entry.thread.id)
    return result


@contextmanager
def _acquire_queue_lock(stores: Stores) -> Iterator[None]:
    """Hold the queue's lock for the block. Concurrent passes would pay for each thread twice."""
    stores.store.create_home()
    lock_path = stores.store.summary_lock
    try:
        with filelock.FileLock(lock_path).acquire(0):
            yield
    except filelock.Timeout:
        raise StoreBusy(
            f"cannot summarize the queue: another pass holds the lock {lock_path}; try again later"
        ) from None
