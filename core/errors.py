"""The exceptions whose messages are shown to the user."""


class UnspoolError(Exception):
    """Base class of the errors that front ends print without a traceback."""


class NoSuchSession(UnspoolError):
    """No session has the requested id."""


class AmbiguousId(UnspoolError):
    """An id prefix matches several sessions."""


class BadInput(UnspoolError):
    """An argument, setting, date, tag or SQL statement is invalid."""


class NewerStore(UnspoolError):
    """A store or target was written in a format that this version cannot read."""

    def __init__(self, store: object, store_format: int, supported_format: int) -> None:
        super().__init__(
            f"cannot open the store: {store} has format {store_format}, from a newer unspool; "
            f"upgrade unspool (this version reads formats up to {supported_format})"
        )


class StoreBusy(UnspoolError):
    """Another process did not release the writer lock before the timeout."""


class StoreFull(UnspoolError):
    """A sync ran out of disk space. The previous snapshot is still readable."""


class CacheDamaged(UnspoolError):
    """The cache cannot be read. No data is lost, because it can be rebuilt from the archive."""


class NoModel(UnspoolError):
    """The operation needs a language model, and the settings define none."""


class ModelUnavailable(UnspoolError):
    """A model request failed for a reason that does not depend on the session in it."""


class ModelTimeout(ModelUnavailable):
    """The model did not respond within `timeout_seconds`."""


class BadReply(UnspoolError):
    """The model's response is unusable, for example because it violates the JSON schema."""


class OverBudget(UnspoolError):
    """Today's model calls have reached the daily budget."""


class TargetFailed(UnspoolError):
    """A shared target cannot be opened, read or written."""

    def __init__(self, target: object, reason: str) -> None:
        super().__init__(f"cannot use the target {target}: {reason}")


class TargetNeedsMemory(TargetFailed):
    """An operation on a target exceeded DuckDB's memory limit."""
