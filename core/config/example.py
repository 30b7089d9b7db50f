"""The commented example of a settings file that `unspool config` prints."""

from unspool.core.readers.registry import format_agent_names

EXAMPLE_SETTINGS = f"""\
# Every setting is optional.

# Show only threads that started in the last 90 days. Older threads are still archived.
# window_days = 90

# Read only the sources listed below, and skip the agents' default directories.
# default_sources = false

# The tags that the keys 1 to 9 toggle.
# quick_tags = ["star", "reviewed", "todo"]

# Regular expressions that classify a prompt as a correction, in addition to the built-in rules.
# correction_patterns = ["^nein", "pas comme ça"]

# The number of days that a report covers if no dates are passed. The default is all history.
# report_days = 30

# The URL that `unspool prices --refresh` downloads. The default is that of genai-prices.
# price_url = "https://prices.example.com/v1/prices"

# An additional directory of an agent: {format_agent_names()}.
# [[sources]]
# agent = "claude"
# path = "~/work/.claude"

# A directory with one launcher profile in each subdirectory.
# [[sources]]
# agent = "codex"
# profiles = "~/codex-profiles"

# A copy of another machine's archive, made by rsync or Syncthing. It is opened read-only.
# [[sources]]
# archive = "~/Sync/laptop/archive"

# A database that `unspool sync` publishes to: a `duckdb` file path or a `motherduck` name.
# [[targets]]
# name = "team"
# duckdb = "/mnt/team/history.duckdb"

# Your own price for a model, in dollars per million tokens. See `unspool prices`.
# [[prices]]
# model = "gpt-5.3-codex-spark"
# input = 1.75
# cache_read = 0.175
# output = 14

# The facts to extract. In a list of globs, the last match decides, and "!" excludes.
# [capture]
# file_events = true
# corrections = true
# skills = ["*"]
# programs = ["*", "!ls", "!cat"]

# The minimum history age and store size for `unspool prune`, and the age of the sessions that it
# prunes ("never" disables pruning).
# [retention]
# min_history_days = 365
# min_store_mb = 800
# prune_after_days = 90

# A model for summaries and insights, at any OpenAI-compatible endpoint. See docs/models.md.
# [model]
# url = "http://127.0.0.1:11434/v1"
# name = "llama3.2"
# key_variable = "OPENAI_API_KEY"

# Custom keys for the explorer's actions. docs/keys.md lists the action names.
# [keys]
# copy = "y,ctrl+y"
"""
