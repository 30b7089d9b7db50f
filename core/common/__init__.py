"""Utilities that know nothing about agents, sessions or the store."""
