"""Sessions as Markdown, plain text, JSON records and clipboard content, for any front end."""
