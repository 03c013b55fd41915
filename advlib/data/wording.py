"""Counts and lists in messages, kept short however large the collection is."""

from collections.abc import Iterable

USE_A_DATASET = (
    "Labels in a table or in file names go through a torch Dataset, passed to run_experiment as "
    'data: see "Your own data" in the book.'
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[object], most: int = 6) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
