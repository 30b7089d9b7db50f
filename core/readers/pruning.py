"""The base class of the agents' pruners, which `unspool prune` uses to shrink archived logs."""

from unspool.core.common.json_values import JsonObject


class Pruner:
    """Remove large payloads from one log. It receives the log's records in order."""

    def prune_record(self, record: JsonObject) -> None:
        """Remove from `record`, in place, the payloads from which no fact is derived."""
