"""Codex's token counts: which are new responses, and which repeat a usage record."""

from msgspec import Struct

from unspool.core.model.log import CounterSample
from unspool.core.model.thread import Response
from unspool.core.readers.codex.records import Payload, RateLimits, RateWindow, TokenInfo, Tokens


class UsageTracker(Struct):
    """Match `token_count` events with the usage records that they repeat."""

    last_total: Tokens | None = None  # The cumulative counts in the last event.
    unmatched_record: Tokens | None = None  # The last usage record, until an event repeats it.
    has_record_in_turn: bool = False

    def start_turn(self) -> None:
        """Record that a new turn has started."""
        self.has_record_in_turn = False

    def add_usage_record(self, tokens: Tokens) -> None:
        """Record a `token_usage_record` line with the counts `tokens`."""
        self.unmatched_record = tokens
        self.has_record_in_turn = True

    def add_token_count(self, info: TokenInfo) -> bool:
        """Record an event with a new total. Return whether it is a response that has no record."""
        self.last_total = info.total_token_usage
        tokens = info.last_token_usage
        if not tokens.input_tokens:  # The event is only an estimate of the context size.
            return False
        record = self.unmatched_record
        self.unmatched_record = None
        if record is None:
            return True
        # After an interrupt, the event that repeats a record can be in the next turn.
        return not self.has_record_in_turn and tokens != record


def set_token_counts(response: Response, tokens: Tokens) -> None:
    """Copy `tokens` to `response`. The API's input count includes cached tokens; ours does not."""
    response.cache_read_tokens = tokens.cached_input_tokens
    response.cache_write_tokens = tokens.cache_write_input_tokens
    cached_tokens = tokens.cached_input_tokens + tokens.cache_write_input_tokens
    response.input_tokens = max(0, tokens.input_tokens - cached_tokens)
    response.output_tokens = tokens.output_tokens
    response.reasoning_tokens = tokens.reasoning_output_tokens


def build_counter_sample(log: int, line: int, ts: int | None, event: Payload) -> CounterSample:
    """Return the cumulative counts and the rate limits in the `token_count` event `event`."""
    limits = event.rate_limits or RateLimits()
    primary = limits.primary or RateWindow(
        limits.primary_used_percent, limits.primary_window_minutes
    )
    secondary = limits.secondary or RateWindow(
        limits.secondary_used_percent, limits.secondary_window_minutes
    )
    sample = CounterSample(
        log=log,
        line=line,
        ts=ts,
        primary_used_percent=primary.used_percent,
        primary_window_minutes=primary.window_minutes,
        secondary_used_percent=secondary.used_percent,
        secondary_window_minutes=secondary.window_minutes,
        plan=limits.plan_type,
        credit_balance=limits.credits.balance if limits.credits else None,
    )
    if info := event.info:
        sample.total_tokens = info.total_token_usage.total_tokens
        sample.last_input_tokens = info.last_token_usage.input_tokens
        sample.context_window = info.model_context_window
    return sample
