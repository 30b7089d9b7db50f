"""Small values that persist between runs, such as the theme and the recent searches."""

import msgspec

from unspool.core.sessions.stores import Stores

_MAX_RECENT_INPUTS = 50


class Preferences:
    """The key-value table of the annotations database."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    def get_all(self) -> dict[str, str]:
        """Return every preference. This does not create the database."""
        if not self._stores.store.annotations.exists():
            return {}
        return self._stores.annotations.load_preferences()

    def set_value(self, key: str, value: str) -> None:
        """Store `value` under `key`."""
        self._stores.annotations.set_preference(key, value)

    def list_recent_inputs(self, kind: str) -> list[str]:
        """Return the recent inputs of `kind`, which is `searches` or `queries`, latest first."""
        return msgspec.json.decode(self.get_all().get(kind, "[]"), type=list[str])

    def add_recent_input(self, kind: str, text: str) -> None:
        """Put `text` first among the recent inputs of `kind`, unless it is blank."""
        text = text.strip()
        if not text:
            return
        others = [other for other in self.list_recent_inputs(kind) if other != text]
        inputs = [text, *others][:_MAX_RECENT_INPUTS]
        self.set_value(kind, msgspec.json.encode(inputs).decode())
