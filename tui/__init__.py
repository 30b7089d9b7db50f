"""The explorer: a full-screen Textual application for browsing the history."""
