"""Run an external program and capture its standard output."""

import os
from collections.abc import Mapping
lazy import shutil
lazy import subprocess

TIMEOUT_SECONDS = 20.0


def capture_output(
    program: str, arguments: list[str], environment: Mapping[str, str], stdin_text: str = ""
) -> str | None:
    """Run `program` and return its standard output.

    Return None if it is not installed, exits with an error, or exceeds `TIMEOUT_SECONDS`.
    """
    # The working directory may be an untrusted repository, so the program is neither looked up in
    # it (through a relative PATH entry) nor started in it.
    search_path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    executable = shutil.which(program, path=search_path)
    if not executable:
        return None
    try:
        process = subprocess.run(
            [executable, *arguments],
            input=stdin_text.encode(),
            capture_output=True,
            cwd=os.path.dirname(executable),
            env={**environment, "PATH": search_path},
            timeout=TIMEOUT_SECONDS,
            start_new_session=True,  # no controlling terminal, so it cannot prompt for a password
            check=True,
        )
    except OSError, ValueError, subprocess.SubprocessError:
        return None
    return process.stdout.decode(errors="replace")
