"""Render sessions as styled lines. It needs Rich but not Textual, so the CLI uses it too."""
