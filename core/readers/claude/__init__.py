"""The history format of Claude Code."""
