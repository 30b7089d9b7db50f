"""Copy text with external programs, and decide whether the terminal may accept OSC 52."""

import os
import subprocess

lazy import pyperclip

_MAX_OSC_52_BYTES = 74_000  # many terminals silently drop a longer text
_TMUX_TIMEOUT_SECONDS = 5


def copy_with_programs(text: str) -> list[str]:
    """Copy `text` to every clipboard that a program can reach, and return their names.

    Only confirmed copies are returned. This blocks, so call it off the UI thread.
    """
    destinations = []
    if _copy_to_desktop(text):
        destinations.append("the clipboard")
    if _copy_to_tmux(text):
        destinations.append("tmux's buffer")
    return destinations


def can_try_osc_52(text: str) -> bool:
    """Return False if sending `text` by OSC 52 is certain to fail. Terminals never confirm it."""
    lacks_osc_52 = (
        os.environ.get("TERM") in ("linux", "dumb")
        or os.environ.get("TERM_PROGRAM") == "Apple_Terminal"
        or bool(os.environ.get("TMUX"))
    )
    return not lacks_osc_52 and len(text.encode()) <= _MAX_OSC_52_BYTES


def _copy_to_desktop(text: str) -> bool:
    if os.environ.get("SSH_CONNECTION") and not os.environ.get("DISPLAY"):
        return False  # the remote machine's clipboard is not the user's
    try:
        pyperclip.copy(text)
        # pyperclip does not report a failure of its helper program, so read the text back.
        return pyperclip.paste().split() == text.split()
    except pyperclip.PyperclipException, OSError, UnicodeError:
        return False


def _copy_to_tmux(text: str) -> bool:
    """Load tmux's buffer. By default tmux drops a program's OSC 52, but forwards its buffer."""
    if not os.environ.get("TMUX"):
        return False
    try:
        subprocess.run(
            ["tmux", "load-buffer", "-w", "-"],
            input=text.encode(),
            capture_output=True,
            timeout=_TMUX_TIMEOUT_SECONDS,
            check=True,
        )
    except OSError, subprocess.SubprocessError:
        return False
    return True
