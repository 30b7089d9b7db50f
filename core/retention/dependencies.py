"""Find the logs that an agent needs in order to resume a thread."""

from collections import defaultdict

from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.model.thread import Thread
from unspool.core.readers.discovery import get_transcript_name
from unspool.core.sync.forget.related_logs import split_directory_names


class ResumeDependencies:
    """An index of the sub-agents and side files of every thread in a manifest."""

    def __init__(self, manifest: Manifest) -> None:
        self.threads = {thread.id: thread for thread in manifest.threads}
        self._logs = manifest.logs
        self._subagents_by_parent: dict[str | None, list[Thread]] = defaultdict(list)
        self._names_by_transcript: dict[str, list[str]] = defaultdict(list)
        self._names_by_thread_directory: dict[str, list[str]] = defaultdict(list)
        for thread in manifest.threads:
            if thread.subagent:
                self._subagents_by_parent[thread.parent_id].append(thread)
        for name, log in manifest.logs.items():
            self._names_by_transcript[get_transcript_name(name)].append(name)
            for location in log.locations:
                for thread_id in self.threads.keys() & split_directory_names(location.path):
                    self._names_by_thread_directory[thread_id].append(name)

    def list_logs(self, thread: Thread) -> list[CachedLog]:
        """Return the logs of `thread` and its sub-agents, then their side files and base logs."""
        # Both lists are queues: each loop appends to the list that it iterates over.
        threads = [thread]
        for member in threads:
            threads += self._subagents_by_parent[member.id]
        names = [name for member in threads for name in member.logs]
        names += self._names_by_thread_directory[thread.id]
        logs: dict[str, CachedLog] = {}
        for name in names:
            log = self._logs.get(name)
            if name in logs or log is None or not log.version:
                continue
            logs[name] = log
            names += self._names_by_transcript[name]
            names += log.external_output_sizes.keys()
            if log.metadata.base:
                names.append(log.metadata.base.log)
        return list(logs.values())
