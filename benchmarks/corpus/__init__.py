"""A synthetic history of Claude Code and Codex sessions, for benchmarks.

The output directory can be used as a HOME: it contains .claude/projects/, .codex/sessions/ and
expected.json. Scale 1 models a heavy user: 119 Claude Code sessions and 430 sub-agent files
(1.3 GB) and 221 Codex rollouts (0.8 GB), over the 150 days before today. The scale multiplies the
number of files. The same seed, scale, date and Python installation produce the same bytes.

Sizes and the mix of record types follow measurements of public transcripts. Code and prose come
from the running Python's standard library, mixed with generated names, hashes and paths.

In expected.json:

- A response is counted once, in the thread that produced it.
- `input_tokens` excludes cached input, and `output_tokens` includes reasoning.
- A lineage is a session with its continuations, forks and sub-agents.
- `prompts` includes the task of a sub-agent.
- `tool_calls` counts each tool that a Codex script calls.
- A needle is a word that occurs in exactly one file.
"""
