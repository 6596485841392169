"""Lists of names, as a message gives them."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few, and how many are left out."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
