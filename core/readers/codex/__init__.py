"""The history format of Codex."""
