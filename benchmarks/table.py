"""Print measurements as Markdown tables."""


def print_header(*titles: str) -> None:
    """Print a blank line, the column `titles` and the delimiter row."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: str) -> None:
    """Print one row immediately, so that a long run shows its progress."""
    print("|", " | ".join(cells), "|", flush=True)


def format_quantity(value: float, unit: str) -> str:
    """Format `value` with three significant digits, or as an integer from 100 on."""
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"
