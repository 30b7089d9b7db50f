"""Build a project's summary tree, from blocks of messages up to a single root.

A node's id is a digest of its input, so only new or changed input costs a model call.
"""

from collections.abc import Iterator

from msgspec import Struct

from unspool.core.common.dates import get_now_ms
from unspool.core.common.formatting import CHARACTERS_PER_TOKEN
from unspool.core.common.progress import ProgressCallback
from unspool.core.common.text import compute_digest, sanitise_text
from unspool.core.errors import BadReply, ModelTimeout
from unspool.core.llm.budgeted_client import BudgetedClient
from unspool.core.llm.prompt_input import build_prompt_lines, estimate_token_count, pack_into_blocks
from unspool.core.model import llm
from unspool.core.model.llm import SummaryNode, SummaryRoot
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Session
from unspool.core.sessions.project import Project

_MAX_BLOCK_TOKENS = 4096
_MAX_NODE_TOKENS = 400
_MIN_INPUT_TOKENS = 25  # shorter input is stored verbatim, without a model call
_MAX_TRUNCATED_CHARACTERS = _MAX_NODE_TOKENS * CHARACTERS_PER_TOKEN
_MAX_CONSECUTIVE_FAILURES = 6

# The instructions, and the name and fields of `_Reply`, are sent to the model. A change to them
# requires a new version in `LLM_VERSIONS`.
_PROSE_INSTRUCTIONS = (
    "Summarise this record of work with a coding agent in plain prose, in at most {max_words} "
    "words. Keep the decisions, the file names and the outcome. State only what it shows."
)
_BULLET_INSTRUCTIONS = (
    "Summarise this record of work with a coding agent as terse bullet points, in at "
    "most {max_words} words in all. State only what it shows."
)
# The methods in the order they are tried, each with its instructions and token limit.
_SUMMARY_METHODS = (
    ("prose", _PROSE_INSTRUCTIONS, _MAX_NODE_TOKENS),
    ("bullets", _BULLET_INSTRUCTIONS, _MAX_NODE_TOKENS // 2),
)


class _Reply(Struct):
    summary: str


class TreeBuildResult(Struct):
    """The outcome of one build."""

    root: SummaryNode | None  # None if the project has no messages
    nodes: int
    calls: int
    misses: list[str]  # the distinct messages of the errors that made a node use a fallback


class TreeBuilder:
    """Builds or updates the summary tree of one project, reusing stored nodes."""

    def __init__(self, client: BudgetedClient, project: Project) -> None:
        self._client = client
        self._project = project
        self._max_block_tokens = min(_MAX_BLOCK_TOKENS, client.model.call_tokens)
        self._stored_nodes = {
            node.id: node
            for node in client.annotations.load_llm_records(SummaryNode).values()
            if node.project_path == project.path
        }
        self._used_node_ids: set[str] = set()
        self._error_messages: list[str] = []
        self._consecutive_failures = 0
        self._fallback_nodes: list[SummaryNode] = []  # stored during those consecutive failures

    def build_tree(self, progress: ProgressCallback | None = None) -> TreeBuildResult:
        """Build the tree, calling `progress` before each session.

        The previous tree stays intact until the new root has been stored.
        """
        project = self._project
        sessions = sorted(
            project.sessions, key=lambda session: (session.threads[0].started or 0, session.id)
        )
        session_nodes = []
        for index, session in enumerate(sessions):
            if progress:
                progress(index, len(sessions))
            if leaves := list(self._build_leaves(session)):
                first_thread_id = session.threads[0].id
                session_nodes.append(self._reduce_nodes(leaves, session.threads, first_thread_id))

        root = None
        if session_nodes:
            root = self._reduce_nodes(session_nodes, project.threads, thread_id=None)
            root_record = SummaryRoot(id=project.path, project_path=project.path, node=root.id)
            self._client.store_record(root_record, project.threads)
            self._client.annotations.delete_llm_records(self._list_obsolete_nodes())
        return TreeBuildResult(
            root=root,
            nodes=len(self._used_node_ids),
            calls=self._client.call_count,
            misses=list(dict.fromkeys(self._error_messages)),
        )

    def _list_obsolete_nodes(self) -> list[SummaryNode]:
        """Return the stored nodes that the new tree does not use.

        Nodes of sessions outside `window_days` are excluded: they are reused if the window grows.
        """
        unused_nodes = [
            node for node in self._stored_nodes.values() if node.id not in self._used_node_ids
        ]
        if self._client.reader.stores.get_catalog().manifest.cutoff is None:
            return unused_nodes
        visible_thread_ids = {thread.id for thread in self._project.threads}
        return [node for node in unused_nodes if node.thread_id in visible_thread_ids]

    def _build_leaves(self, session: Session) -> Iterator[SummaryNode]:
        """Yield a leaf for each block of the messages of `session`, excluding its sub-agents."""
        for thread in session.threads:
            if thread.subagent and thread is not session.primary_thread:
                continue
            transcript = self._client.reader.sessions.load_transcript(thread, with_texts=True)
            lines = build_prompt_lines(transcript, self._client.model.mask, include_calls=False)
            blocks = pack_into_blocks(
                lines, lambda line: line.text, max_tokens=self._max_block_tokens
            )
            for block in blocks:
                text = "\n".join(line.text for line in block)
                first_item_id = block[0].item.id
                last_item_id = block[-1].item.id
                leaf = self._create_node(thread.id, text, source_ids=[first_item_id, last_item_id])
                leaf.first_item = first_item_id
                leaf.last_item = last_item_id
                leaf.messages = len(block)
                yield self._summarize_node(leaf, [thread])

    def _reduce_nodes(
        self, nodes: list[SummaryNode], source_threads: list[Thread], thread_id: str | None
    ) -> SummaryNode:
        """Add levels of parents above `nodes` until one node remains, and return it.

        This terminates because every block but the last contains at least two nodes.
        """
        while len(nodes) > 1:
            blocks = pack_into_blocks(
                nodes, lambda node: node.text, max_tokens=self._max_block_tokens, min_length=2
            )
            nodes = [self._build_parent(block, source_threads, thread_id) for block in blocks]
        return nodes[0]

    def _build_parent(
        self, children: list[SummaryNode], source_threads: list[Thread], thread_id: str | None
    ) -> SummaryNode:
        """Return a node that summarizes `children`, or the child itself if there is only one."""
        if len(children) == 1:
            return children[0]
        child_ids = [child.id for child in children]
        text = "\n\n".join(child.text for child in children)
        node = self._create_node(thread_id, text, source_ids=child_ids)
        node.children = child_ids
        node.level = 1 + max(child.level for child in children)
        node.messages = sum(child.messages for child in children)
        return self._summarize_node(node, source_threads)

    def _create_node(self, thread_id: str | None, text: str, source_ids: list[str]) -> SummaryNode:
        """Return an unsaved node that contains its input `text` verbatim."""
        project_path = self._project.path
        return SummaryNode(
            id=compute_digest(llm.LLM_VERSIONS, project_path, thread_id, text, *source_ids),
            thread_id=thread_id,
            project_path=project_path,
            text=text,
            method="verbatim",
            model=self._client.model.model_name,
            ts=get_now_ms(),
        )

    def _summarize_node(self, node: SummaryNode, source_threads: list[Thread]) -> SummaryNode:
        """Return the stored node with the id of `node`, or else summarize and store `node`."""
        self._used_node_ids.add(node.id)
        stored = self._stored_nodes.get(node.id)
        if stored and not (self._client.force and stored.method == "truncated"):
            return stored
        if estimate_token_count(node.text) >= _MIN_INPUT_TOKENS:
            node.method, node.text = self._summarize_text(node.text)
        self._client.store_record(node, source_threads)
        self._stored_nodes[node.id] = node
        if self._consecutive_failures:
            self._fallback_nodes.append(node)
        return node

    def _summarize_text(self, text: str) -> tuple[str, str]:
        """Return the first method that shortens `text` and its result, or else truncate `text`."""
        for method, instructions, max_tokens in _SUMMARY_METHODS:
            # Request at most half the input's length. A token is about three quarters of a word.
            max_words = min(max_tokens, estimate_token_count(text) // 2) * 3 // 4
            summary = self._request_summary(instructions.format(max_words=max_words), text)
            if summary and len(summary) < len(text):
                return method, summary
        if len(text) > _MAX_TRUNCATED_CHARACTERS:
            text = text[: _MAX_TRUNCATED_CHARACTERS - 1] + "…"
        return "truncated", text

    def _request_summary(self, instructions: str, text: str) -> str | None:
        """Return the model's summary of `text`, or None after a timeout or a bad reply.

        After `_MAX_CONSECUTIVE_FAILURES`, the fault is in the model and not in the input, so the
        fallback nodes are deleted and the error is raised.
        """
        try:
            reply = self._client.request_completion(instructions, text, _Reply)
        except (ModelTimeout, BadReply) as error:
            self._error_messages.append(str(error))
            self._consecutive_failures += 1
            if self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                self._client.annotations.delete_llm_records(self._fallback_nodes)
                raise
            return None
        self._consecutive_failures = 0
        self._fallback_nodes = []
        return sanitise_text(reply.summary).strip()
