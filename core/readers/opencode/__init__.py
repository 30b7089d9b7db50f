"""The history format of OpenCode."""
