"""Run sync jobs a limited distance ahead of the cache writer, large ones in worker processes.

`multiprocessing` is not used, because its workers would run the main script of any program that
calls the API. A worker is this module run with `python -m`, and exchanges pickles over its pipes.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue

from unspool.core.errors import UnspoolError
from unspool.core.sync.job_result import JobResult
from unspool.core.sync.jobs import SyncJob

# Less work than this runs in a thread, because starting the workers would take longer.
MIN_POOL_BYTES = 24_000_000
# The most jobs that are sent to a worker as one task.
MAX_TASK_JOBS = 64
_MAX_TASK_BYTES = 2_000_000
_JOB_OVERHEAD_BYTES = 20_000  # the fixed cost of a job, as an equivalent amount of input
_MAX_SUBMITTED_BYTES = 300_000_000
_MAX_WORKER_COUNT = 4

type JobFunction = Callable[[SyncJob], JobResult]
type _Task = list[SyncJob]


def count_cpus() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def needs_worker_processes(jobs: list[SyncJob]) -> bool:
    """Return whether `jobs` are large enough to run faster in worker processes."""
    return sum(job.size + _JOB_OVERHEAD_BYTES for job in jobs) >= MIN_POOL_BYTES


@contextmanager
def run_jobs(function: JobFunction, jobs: list[SyncJob]) -> Iterator[Iterator[JobResult]]:
    """Start to call `function` on each of `jobs`, and provide the results in the same order.

    `function` must be picklable. Jobs that are unfinished when the block ends are cancelled.
    """
    with ExitStack() as stack:
        if not needs_worker_processes(jobs):
            executor = ThreadPoolExecutor(1)
            stack.callback(executor.shutdown, cancel_futures=True)
            yield executor.map(function, jobs)
            return
        worker_count = min(count_cpus(), _MAX_WORKER_COUNT, len(jobs))
        executor = ThreadPoolExecutor(worker_count)
        stack.callback(executor.shutdown, cancel_futures=True)
        idle_workers = SimpleQueue[_Worker]()
        for _ in range(worker_count):
            worker = _Worker()
            stack.callback(worker.kill_process)
            idle_workers.put(worker)
        scheduler = _Scheduler(function, jobs, executor, idle_workers)
        scheduler.submit_tasks()
        yield scheduler.iter_results()


class _Scheduler:
    """Keeps the workers busy, while limiting the size of the results that wait to be consumed."""

    def __init__(
        self,
        function: JobFunction,
        jobs: list[SyncJob],
        executor: ThreadPoolExecutor,
        idle_workers: SimpleQueue[_Worker],
    ) -> None:
        self._function = function
        self._executor = executor
        self._idle_workers = idle_workers
        self._waiting = deque(_group_into_tasks(jobs))
        self._submitted: deque[tuple[int, Future[list[JobResult]]]] = deque()  # with their sizes

    def submit_tasks(self) -> None:
        """Submit waiting tasks until the size limit is reached and every worker has one."""
        submitted_bytes = sum(size for size, _ in self._submitted)
        while self._waiting and (
            submitted_bytes < _MAX_SUBMITTED_BYTES or len(self._submitted) <= _MAX_WORKER_COUNT
        ):
            task = self._waiting.popleft()
            size = sum(job.size for job in task)
            self._submitted.append((size, self._executor.submit(self._run_on_idle_worker, task)))
            submitted_bytes += size

    def iter_results(self) -> Iterator[JobResult]:
        """Yield the results in job order, and submit more tasks as they are consumed."""
        while self._submitted:
            _, future = self._submitted.popleft()
            yield from future.result()
            self.submit_tasks()

    def _run_on_idle_worker(self, task: _Task) -> list[JobResult]:
        worker = self._idle_workers.get()
        try:
            return worker.run_task(self._function, task)
        finally:
            self._idle_workers.put(worker)


class _Worker:
    """The parent's handle on one worker process."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run_task(self, function: JobFunction, task: _Task) -> list[JobResult]:
        """Run `task` in the process. An exception raised there is raised again here."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, task), self._process.stdin)
            self._process.stdin.flush()
            response: list[JobResult] | Exception = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise UnspoolError(
                f"cannot finish the sync: worker process {self._process.pid} was killed; "
                "run `unspool sync` to continue"
            ) from error
        if isinstance(response, Exception):
            raise response
        return response

    def kill_process(self) -> None:
        """Kill the process and wait for it. A job can safely be interrupted at any point."""
        with suppress(OSError), self._process:
            self._process.kill()


def _group_into_tasks(jobs: list[SyncJob]) -> Iterator[_Task]:
    """Group small `jobs`, because sending a task to a worker costs as much as running one."""
    task: _Task = []
    task_bytes = 0
    for job in jobs:
        task.append(job)
        task_bytes += job.size
        if len(task) == MAX_TASK_JOBS or task_bytes >= _MAX_TASK_BYTES:
            yield task
            task = []
            task_bytes = 0
    if task:
        yield task


def _receive_tasks(tasks: SimpleQueue[tuple[JobFunction, _Task]]) -> None:
    """Queue the tasks from standard input, and exit the process as soon as that is closed.

    A worker that outlived its parent could still be appending when the next sync takes the lock.
    """
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)


def _run_worker() -> None:
    """Run tasks until the parent exits, and write each response to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tasks = SimpleQueue[tuple[JobFunction, _Task]]()
    threading.Thread(target=_receive_tasks, args=(tasks,), daemon=True).start()
    # Parsing creates millions of short-lived objects and almost no reference cycles.
    gc.freeze()
    gc.disable()
    while True:
        function, task = tasks.get()
        try:
            response: list[JobResult] | Exception = [function(job) for job in task]
        except Exception as error:
            response = error
        pickle.dump(response, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        gc.collect()


if __name__ == "__main__":
    _run_worker()
