"""Run a program in a pseudo-terminal, and time its output."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Sequence
from typing import Self

import psutil

_COLUMN_COUNT = 160
_ROW_COUNT = 50
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-9;?<>=$]*[A-Za-z]")
_OVERLAP_CHARACTERS = 4000  # Retained between reads, so that a match can span two of them.


class PseudoTerminal:
    """A running program. Its times count from `start_time`: the launch or the last `send_keys`."""

    def __init__(self, command: Sequence[str], environment: dict[str, str]) -> None:
        self._master_fd, slave_fd = pty.openpty()
        window_size = struct.pack("HHHH", _ROW_COUNT, _COLUMN_COUNT, 0, 0)
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, window_size)
        self.start_time = time.perf_counter()
        self._process = subprocess.Popen(
            command,
            stdin=slave_fd,
            stdout=slave_fd,
            stderr=slave_fd,
            env=environment | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            process_group=0,
        )
        os.close(slave_fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_process()
        os.close(self._master_fd)

    def kill_process(self) -> None:
        """Kill the program and wait for it to exit."""
        self._process.kill()
        self._process.wait()

    def list_processes(self) -> list[psutil.Process]:
        """Return the program's process and all its descendants."""
        process = psutil.Process(self._process.pid)
        return [process, *process.children(recursive=True)]

    def send_keys(self, keys: str) -> None:
        """Reset `start_time`, and write `keys` to the program's input."""
        self.start_time = time.perf_counter()
        os.write(self._master_fd, keys.encode())

    def wait_for_output(self, pattern: str, timeout_seconds: float = 120) -> float:
        """Return the seconds until the output matches `pattern`, with or without its escapes."""
        output = ""
        deadline = time.perf_counter() + timeout_seconds
        while time.perf_counter() < deadline:
            output = output[-_OVERLAP_CHARACTERS:] + self._read_output(timeout_seconds=1)
            read_time = time.perf_counter()
            if re.search(pattern, output) or re.search(
                pattern, _ESCAPE_SEQUENCE_PATTERN.sub("", output)
            ):
                return read_time - self.start_time
        raise TimeoutError(f"timed out after {timeout_seconds} s waiting for output {pattern!r}")

    def wait_until_idle(self, idle_seconds: float = 0.4) -> float:
        """Wait for `idle_seconds` without output. Return the seconds until the last output."""
        last_output_time = self.start_time
        while self._read_output(idle_seconds):
            last_output_time = time.perf_counter()
        return last_output_time - self.start_time

    def discard_output(self, seconds: float) -> None:
        """Read output for `seconds`, so that the program never blocks on a full buffer."""
        deadline = time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            self._read_output(remaining_seconds)

    def _read_output(self, timeout_seconds: float) -> str:
        readable, _, _ = select.select([self._master_fd], [], [], timeout_seconds)
        return os.read(self._master_fd, 1 << 20).decode(errors="replace") if readable else ""
