"""Units, field names and the JSON encoder that the corpus modules share."""

import json
from typing import Any

type JsonObject = dict[str, Any]

MEGABYTE = 1_000_000
HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
HISTORY_SECONDS = 150 * DAY_SECONDS

AGENTS = ("claude", "codex")
TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
NEEDLE_LOCATIONS = ("prompt", "assistant", "command", "tool_output")

encode_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False
).encode
