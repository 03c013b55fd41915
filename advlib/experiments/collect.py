"""Finished runs as a tidy table, whether they come from a sweep or from the book's records."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from advlib.experiments.files import write_atomically
from advlib.records import book_record

_ALWAYS = ("dataset", "arch", "norm", "eps", "seed")
_OUTCOMES = ("network", "accuracy", "attack_success", "status")
_IRRELEVANT = ("students", "device", "run_dir", "data_dir")


def tidy(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Return one row for each network of each ``result.json``.

    Besides the data set, network, norm, budget and seed, any setting that varies gets a column.
    """
    rows = []
    for record in records:
        settings = {k: v for k, v in record["settings"].items() if k not in _IRRELEVANT}
        settings |= {"arch": record["plan"]["arch"], "eps": record["plan"]["attack"]["eps"]}
        for network, accuracy in record["accuracy"].items():
            stage = record["stages"]["teacher" if network == "clean" else f"student {network}"]
            outcomes = network, accuracy, record["attack_success"].get(network), stage["status"]
            rows.append(settings | dict(zip(_OUTCOMES, outcomes, strict=True)))
    table = pd.DataFrame(rows)
    others = [column for column in table if column not in _ALWAYS + _OUTCOMES]
    varying = [column for column in others if table[column].nunique(dropna=False) > 1]
    return table.reindex(columns=[*_ALWAYS, *varying, *_OUTCOMES])


def recorded_table(*names: str) -> pd.DataFrame:
    """Return the tidy table of the book's records with these names."""
    return tidy(run for name in names for run in book_record(name)["runs"])


def save_table(table: pd.DataFrame, run_dir: str | Path) -> Path:
    """Write a CSV file that is named by its content, so that no sweep overwrites another."""
    content = table.to_csv(index=False).encode()
    path = Path(run_dir).expanduser() / f"sweep-{hashlib.sha256(content).hexdigest()[:10]}.csv"
    write_atomically(path, content)
    return path
