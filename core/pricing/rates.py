"""Token prices as non-overlapping rates, of which at most one applies to any response."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from unspool.core.common.dates import DAY_MS

STANDARD_SPEED = "standard"
UNBOUNDED = 2**53  # the end of an open range; schema.sql has the same number

# The start and end field of each range in a `Rate`.
_RANGE_FIELDS = (("since", "until"), ("day_start", "day_end"), ("min_context", "context_limit"))
# What providers and clients add to a model id, in the order of removal.
_MODEL_ID_AFFIXES = (
    r"\[.*\]$",  # [1m]
    r"^.*/",  # anthropic/, or an ARN
    r"^([a-z-]+\.)?(anthropic|openai)\.",  # us.anthropic.
    r"-v\d+(:\d+)?$",  # -v1:0
    r"[-@]20\d\d-?\d\d-?\d\d$",  # -20250929
)


class Rate(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Prices in dollars per million tokens. Each range includes its start and excludes its end."""

    model: str = ""  # the id in the transcripts
    priced_as: str  # the price table's entry, or "settings"
    speed: str = STANDARD_SPEED  # a speed or a service tier
    since: int = 0
    until: int = UNBOUNDED
    day_start: int = 0  # milliseconds into the UTC day, for off-peak prices
    day_end: int = DAY_MS
    min_context: int = 0
    context_limit: int = UNBOUNDED
    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    context_window: int | None = None

    def applies_to(self, timestamp_ms: int, context_tokens: int) -> bool:
        """Return whether a request at `timestamp_ms` with `context_tokens` is in all ranges."""
        return (
            self.since <= timestamp_ms < self.until
            and self.day_start <= timestamp_ms % DAY_MS < self.day_end
            and self.min_context <= context_tokens < self.context_limit
        )


def build_rate(
    *,
    input: float,
    output: float,
    cache_read: float | None,
    cache_write: float | None,
    cache_write_1h: float | None,
) -> Rate:
    """Build a rate. Cache prices default to `input`, and `cache_write_1h` to `cache_write`."""
    if cache_write is None:
        cache_write = input
    return Rate(
        priced_as="",
        input=input,
        output=output,
        cache_read=input if cache_read is None else cache_read,
        cache_write=cache_write,
        cache_write_1h=cache_write if cache_write_1h is None else cache_write_1h,
    )


def to_utc_midnight_ms(day: date) -> int:
    """Return the start of `day` in UTC, which is when a dated price takes effect."""
    return (day - date(1970, 1, 1)).days * DAY_MS


def list_model_id_variants(model: str) -> list[str]:
    """Return the id `model` in lower case, and the shorter ids after each affix is removed."""
    variants = [model.strip().lower()]
    for affix in _MODEL_ID_AFFIXES:
        variants.append(re.sub(affix, "", variants[-1]))
    return list(dict.fromkeys(variants))


def resolve_overlapping_rates(rates: list[Rate]) -> list[Rate]:
    """Split `rates` so that none overlap. In an overlap, the later one in `rates` applies."""
    speeds = sorted({rate.speed for rate in rates}, key=lambda name: (name != STANDARD_SPEED, name))
    disjoint_rates: list[Rate] = []
    for speed in speeds:
        rates_at_speed = [rate for rate in rates if rate.speed == speed]
        disjoint_rates += _split_ranges(rates_at_speed, _RANGE_FIELDS)
    return disjoint_rates


def _split_ranges(rates: list[Rate], range_fields: Iterable[tuple[str, str]]) -> Iterator[Rate]:
    """Split `rates` at each boundary of the first range, and recurse on the remaining ranges."""
    (start_field, end_field), *remaining_fields = range_fields
    boundaries = {getattr(rate, name) for rate in rates for name in (start_field, end_field)}
    segments: list[tuple[int, int, list[Rate]]] = []
    for start, end in pairwise(sorted(boundaries)):
        # The range is zeroed, so that the rates of adjacent segments can compare equal and merge.
        covering_rates = [
            replace(rate, **{start_field: 0, end_field: 0})
            for rate in rates
            if getattr(rate, start_field) <= start < getattr(rate, end_field)
        ]
        if remaining_fields:
            segment_rates = list(_split_ranges(covering_rates, remaining_fields))
        else:
            segment_rates = covering_rates[-1:]
        if segments and segments[-1][2] == segment_rates:
            start = segments.pop()[0]
        segments.append((start, end, segment_rates))
    for start, end, segment_rates in segments:
        for rate in segment_rates:
            yield replace(rate, **{start_field: start, end_field: end})
