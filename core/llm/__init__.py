"""Everything that calls a language model."""
