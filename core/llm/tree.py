"""Read the stored summary trees: a node, the messages below it, and a search of those messages."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.id_prefixes import resolve_id_prefix
from unspool.core.common.json_values import Record
from unspool.core.model.llm import SummaryNode, SummaryRoot
from unspool.core.model.thread import MESSAGE_ROLES, Item, Thread
lazy from unspool.core.search.service import SearchService
lazy from unspool.core.sessions.service import SessionService
lazy from unspool.core.sessions.stores import Stores
lazy from unspool.core.sessions.transcript import Transcript


class TreeMessage(Struct):
    """A message that a leaf of the tree summarizes."""

    thread: Thread
    item: Item


class SummaryTree:
    """The summary nodes of all projects, as they were stored when this object was created."""

    def __init__(self, stores: Stores, sessions: SessionService, search: SearchService) -> None:
        self._stores = stores
        self._sessions = sessions
        self._search = search
        self.nodes = stores.annotations.load_llm_records(SummaryNode)

    def get_root(self, project_path: str) -> SummaryNode | None:
        """Return the root node of the project at `project_path`, or None if it has no tree."""
        roots = self._stores.annotations.load_llm_records(SummaryRoot, project_path)
        root = roots.get(project_path)
        return self.nodes.get(root.node) if root else None

    def resolve_node(self, id_prefix: str) -> SummaryNode:
        """Return the only node whose id starts with `id_prefix`, or raise `BadInput`."""
        return resolve_id_prefix(id_prefix, self.nodes.items(), noun="summary node")

    def list_children(self, node: SummaryNode) -> list[SummaryNode]:
        """Return the children of `node` that are still stored."""
        return [self.nodes[child_id] for child_id in node.children if child_id in self.nodes]

    def list_leaves(self, node: SummaryNode) -> list[SummaryNode]:
        """Return the leaves below `node` in order, or `node` itself if it has no children."""
        children = self.list_children(node)
        if not children:
            return [node]
        return [leaf for child in children for leaf in self.list_leaves(child)]

    def iter_messages(self, node: SummaryNode) -> Iterator[TreeMessage]:
        """Yield the messages below `node`, in order."""
        for transcript, items in self._iter_messages_by_thread(node):
            for item in items:
                yield TreeMessage(transcript.thread, item)

    def search_messages(self, node: SummaryNode, query: str) -> Iterator[TreeMessage]:
        """Yield the messages below `node` that match the search `query`, in order."""
        hit_counts = self._search.run_query(query).count_hits_by_log()
        thread_ids = {thread.id for thread, _ in hit_counts}
        for transcript, items in self._iter_messages_by_thread(node, thread_ids):
            matching_positions = self._search.find_in_transcript(transcript, query).kinds
            for item in items:
                if (item.log, item.seq) in matching_positions:
                    yield TreeMessage(transcript.thread, item)

    def _iter_messages_by_thread(
        self, node: SummaryNode, thread_ids: set[str] | None = None
    ) -> Iterator[tuple[Transcript, list[Item]]]:
        """Yield each transcript below `node` with the messages that its leaves cover.

        If `thread_ids` is not None, other threads are skipped without being loaded.
        """
        threads = self._stores.get_catalog().threads
        leaves_by_thread = groupby(self.list_leaves(node), key=lambda leaf: leaf.thread_id or "")
        for thread_id, group in leaves_by_thread:
            if thread_id not in threads or (thread_ids is not None and thread_id not in thread_ids):
                continue
            leaves = list(group)
            transcript = self._sessions.load_transcript(threads[thread_id], with_texts=True)
            messages = [
                item
                for turn in transcript.turns
                for item in turn.items
                if item.kind in MESSAGE_ROLES and not item.nested
            ]
            index_by_id = {item.id: index for index, item in enumerate(messages)}
            first_index = index_by_id.get(leaves[0].first_item)
            last_index = index_by_id.get(leaves[-1].last_item)
            if first_index is not None and last_index is not None:
                yield transcript, messages[first_index : last_index + 1]


def serialize_node(node: SummaryNode) -> Record:
    """Return the `--json` form of `node`, without its children."""
    return {
        "id": node.id,
        "level": node.level,
        "thread_id": node.thread_id,
        "messages": node.messages,
        "method": node.method,
        "model": node.model,
        "text": node.text,
        "ts": format_iso_timestamp(node.ts),
    }


def serialize_message(message: TreeMessage) -> Record:
    """Return the `--json` form of `message`."""
    return {
        "thread_id": message.thread.id,
        "item_id": message.item.id,
        "role": MESSAGE_ROLES[message.item.kind],
        "ts": format_iso_timestamp(message.item.ts),
        "text": message.item.text or "",
    }
