"""Restore, forget and prune archived sessions, and install the hook that archives them."""
