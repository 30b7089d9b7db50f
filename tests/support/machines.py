"""Several machines in one test, each with its own agent directories, stores and host id."""

import shutil

from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.history import History

THREAD_TOTALS_QUERY = """
    SELECT t.id, parent_id, lineage_id, title,
        (SELECT (count(*), sum(output_tokens), sum(tokens), round(sum(cost_usd), 6))
            FROM usage_events u WHERE u.thread_id = t.id),
        (SELECT count(*) FROM prompts p WHERE p.thread_id = t.id),
        (SELECT count(*) FROM items i WHERE i.thread_id = t.id AND origin = 'own'),
        (SELECT count(*) FROM commits c WHERE c.thread_id = t.id)
    FROM threads t ORDER BY t.id
"""


class Machine:
    """A simulated machine. Calling it runs an unspool command there."""

    def __init__(self, name, tmp_path, cli, monkeypatch, starts):
        self.name = name
        self.home = tmp_path / name
        self.store = self.home / "store"
        self._cli = cli
        self._monkeypatch = monkeypatch
        self._starts = starts
        self.home.mkdir()

    def activate(self):
        """Point the environment at this machine, and return the command runner."""
        variables = {
            "HOME": self.home,
            "UNSPOOL_HOME": self.store,
            "UNSPOOL_HOST_ID": self.name,
            "UNSPOOL_CONFIG": self.home / "config.toml",
        }
        for name, value in variables.items():
            self._monkeypatch.setenv(name, str(value))
        return self._cli

    def __call__(self, *arguments):
        return self.activate()(*arguments)

    def run_json(self, *arguments):
        return self.activate().run_json(*arguments)

    def open_history(self):
        self.activate()
        return History()

    def configure(self, text):
        """Replace the settings file with `text`."""
        (self.home / "config.toml").write_text(text)

    def create_claude_session(self, **options):
        return ClaudeSession(self.home / ".claude", "/home/dev/shop", next(self._starts), **options)

    def create_codex_session(self, **options):
        return CodexSession(self.home / ".codex", "/home/dev/shop", next(self._starts), **options)

    def copy_from(self, file, other):
        """Copy `file` from the machine `other` to the same relative path, and return the copy."""
        copy = self.home / file.relative_to(other.home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(file, copy)

    def publish(self, target, *options):
        """Sync, publish to `target`, and return the JSON result of the publish."""
        return self.run_json("sync", "--target", target, *options)["targets"][0]

    def query_totals(self, *global_options):
        """Return the lineage, usage and row counts of every thread."""
        return self.run_json(*global_options, "sql", THREAD_TOTALS_QUERY)
