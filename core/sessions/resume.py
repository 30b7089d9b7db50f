"""Build the command that resumes a session in its agent."""

import os
import shlex
import shutil

from msgspec import Struct

from unspool.core.errors import UnspoolError
from unspool.core.model.thread import Thread, find_launching_thread
from unspool.core.readers.registry import AGENTS
from unspool.core.sessions.catalog import Catalog


class ResumeCommand(Struct):
    """A command with its working directory and environment. `str` gives it in shell syntax."""

    agent: str
    thread_id: str
    arguments: list[str]  # the first is the program
    directory: str | None
    environment: dict[str, str]  # selects the agent's data directory, if that is not the default

    def __str__(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        command = " ".join([*assignments, shlex.join(self.arguments)])
        return f"cd {shlex.quote(self.directory)} && {command}" if self.directory else command

    def check_runnable(self) -> None:
        """Raise `UnspoolError` if the command cannot run on this machine."""
        if self.thread_id.startswith("-"):
            raise UnspoolError(
                f"cannot resume the session: the agent would parse its id {self.thread_id!r} "
                "as an option"
            )
        program = self.arguments[0]
        if not shutil.which(program):
            raise UnspoolError(
                f"cannot resume the session: {AGENTS[self.agent].display_name} is not installed; "
                f"expected `{program}` on PATH"
            )
        if not self.directory or not os.path.isdir(self.directory):
            raise UnspoolError(
                "cannot resume the session: its working directory is missing "
                f"({self.directory or 'none recorded'})"
            )


def build_resume_command(thread: Thread, catalog: Catalog, fork: bool = False) -> ResumeCommand:
    """Return the command that resumes, or with `fork` forks, `thread`.

    For a sub-agent, the command resumes the thread that launched it.
    """
    thread = find_launching_thread(thread, catalog.threads)
    agent = AGENTS[thread.agent]
    root = catalog.manifest.sources[thread.source_id].root
    is_default_root = root == os.path.realpath(agent.get_default_root())
    return ResumeCommand(
        agent=thread.agent,
        thread_id=thread.id,
        arguments=agent.build_resume_command(thread.id, fork=fork),
        directory=thread.cwd,
        environment={} if is_default_root else agent.get_environment(root),
    )
