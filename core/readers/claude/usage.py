"""Token counts of Claude Code's responses."""

from unspool.core.model.thread import Response
from unspool.core.readers.claude.records import Usage


def update_token_counts(response: Response, usage: Usage) -> None:
    """Copy `usage` to `response`, unless `response` already has more output tokens.

    Each content block is a record that repeats the usage, and early records have a placeholder
    for the output count.
    """
    output_tokens = usage.output_tokens or 0
    if output_tokens < response.output_tokens or (response.context_tokens and not output_tokens):
        return
    response.output_tokens = output_tokens
    response.input_tokens = usage.input_tokens or 0
    response.cache_read_tokens = usage.cache_read_input_tokens or 0
    response.cache_write_tokens = usage.cache_creation_input_tokens or 0
    response.speed = usage.speed
    if usage.cache_creation:
        response.cache_write_1h_tokens = usage.cache_creation.ephemeral_1h_input_tokens or 0
    if usage.iterations and len(usage.iterations) > 1:
        attempted_tokens = sum(iteration.output_tokens for iteration in usage.iterations)
        response.wasted_output_tokens = max(0, attempted_tokens - output_tokens)
