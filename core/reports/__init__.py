"""The built-in reports and integrity checks, each of which is one SQL file."""
