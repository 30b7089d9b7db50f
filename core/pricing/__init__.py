"""List prices. A sync looks up each model once, and the `usage_events` view applies the rates."""
