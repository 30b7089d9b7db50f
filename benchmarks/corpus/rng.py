"""A seeded random generator, with the size distributions of real transcripts."""

import base64
import bisect
import struct
import time
import zlib
from collections.abc import Sequence
from functools import lru_cache
from random import Random

# Each size table lists the size in bytes at these quantiles.
_QUANTILES = (0.0, 0.1, 0.5, 0.9, 0.99, 1.0)
PROMPT_SIZES = (8, 30, 130, 1500, 6000, 20_000)
COMMENTARY_SIZES = (20, 40, 100, 350, 1200, 3000)
ANSWER_SIZES = (60, 250, 1100, 2600, 5000, 12_000)
SIGNATURE_SIZES = (300, 450, 1460, 8500, 30_000, 70_000)
ENCRYPTED_REASONING_SIZES = (800, 890, 1270, 3470, 9300, 30_000)
ATTACHMENT_SIZES = (20, 40, 300, 6000, 20_000, 50_000)
SOURCE_FILE_SIZES = (400, 2000, 9000, 32_000, 70_000, 250_000)
EDIT_SIZES = (20, 50, 240, 1000, 3500, 12_000)
IMAGE_SIZES = (8000, 30_000, 130_000, 450_000, 900_000, 2_500_000)
READ_SIZES_BY_AGENT = {
    "claude": (100, 450, 1700, 7000, 24_000, 60_000),
    "codex": (200, 900, 4200, 14_000, 38_000, 45_000),
}
OUTPUT_SIZES_BY_AGENT = {
    "claude": (10, 40, 330, 2300, 10_000, 30_000),
    "codex": (10, 60, 600, 6500, 32_000, 45_000),
}

_BASE62_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
_BASE62_TABLE = bytes(_BASE62_ALPHABET[byte % 62] for byte in range(256))


class CorpusRandom(Random):
    """A `Random` that also generates sizes, identifiers and images.

    The order of calls determines the corpus, so reordering two calls changes the benchmark's input.
    """

    def draw_boolean(self, probability: float) -> bool:
        """Return True with `probability`."""
        return self.random() < probability

    def draw_size(self, size_table: Sequence[int]) -> int:
        """Return a size from `size_table`, interpolated between quantiles on a log scale."""
        quantile = self.random()
        upper = bisect.bisect(_QUANTILES, quantile)
        lower = upper - 1
        fraction = (quantile - _QUANTILES[lower]) / (_QUANTILES[upper] - _QUANTILES[lower])
        return int(size_table[lower] * (size_table[upper] / size_table[lower]) ** fraction)

    def choose_zipf[T](self, items: Sequence[T]) -> T:
        """Return one of `items`, with a probability roughly proportional to 1 / rank."""
        return items[int((len(items) + 1) ** self.random()) - 1]

    def generate_hex(self, length: int) -> str:
        """Return `length` hexadecimal digits."""
        return f"{self.getrandbits(4 * length):0{length}x}"

    def generate_base62(self, length: int) -> str:
        """Return `length` ASCII letters and digits."""
        return self.randbytes(length).translate(_BASE62_TABLE).decode()

    def generate_base64(self, length: int, altchars: bytes = b"+/") -> str:
        """Return about `length` characters of base64, which imitate encrypted content."""
        return base64.b64encode(self.randbytes(length * 3 // 4), altchars).decode()

    def generate_uuid4(self) -> str:
        """Return a version 4 UUID."""
        digits = self.generate_hex(30)
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"

    def generate_uuid7(self, unix_time: float) -> str:
        """Return a version 7 UUID whose timestamp is `unix_time`."""
        prefix = f"{int(unix_time * 1000):012x}"
        digits = self.generate_hex(18)
        return f"{prefix[:8]}-{prefix[8:]}-7{digits[:3]}-9{digits[3:6]}-{digits[6:]}"

    def generate_png(self) -> str:
        """Return a valid, incompressible PNG image in base64."""
        width = 256
        height = max(1, self.draw_size(IMAGE_SIZES) // 1025)
        pixels = b"".join(b"\0" + self.randbytes(width * 3) for _ in range(height))
        chunks = (
            b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(pixels, 0),
            b"IEND",
        )
        body = b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )
        return base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


def format_timestamp(unix_time: float) -> str:
    """Return `unix_time` in ISO 8601, in UTC with milliseconds."""
    minute, milliseconds = divmod(int(unix_time * 1000), 60_000)
    return f"{_format_minute(minute)}:{milliseconds // 1000:02d}.{milliseconds % 1000:03d}Z"


@lru_cache(maxsize=64)
def _format_minute(minutes_since_epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(minutes_since_epoch * 60))
