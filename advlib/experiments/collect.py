"""Finished runs as a tidy table: from a sweep, from disk, or from the book's records."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from advlib.experiments import fileformat
from advlib.experiments.result import stage_name
from advlib.experiments.settings import Settings
from advlib.records import book_record

_ALWAYS = ("dataset", "arch", "norm", "eps", "seed")
_OUTCOMES = ("network", "accuracy", "attack_success", "status")
_IRRELEVANT = ("students", "device", "run_dir", "data_dir", "teacher")


def load_runs(*paths: str | Path) -> pd.DataFrame:
    """Return one table of stored runs, with a row for each network and the ``path`` of its run.

    Each path is a ``result.json``, or a folder that is searched for them at any depth. Besides the
    data set, network, norm, budget and seed, any setting that varies gets a column.
    """
    files: dict[Path, None] = {}
    for path in (Path(path).expanduser().resolve() for path in paths or ["runs"]):
        if not (found := [path] if path.is_file() else sorted(path.rglob("result.json"))):
            raise FileNotFoundError(f"There is no result.json at or below {path}")
        files |= dict.fromkeys(found)
    records = [fileformat.read_json(file) for file in files]
    sources = [str(file) for file, run in zip(files, records, strict=True) for _ in run["accuracy"]]
    return tidy(records).assign(path=sources)


def tidy(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Return one row for each network of each ``result.json``."""
    rows = []
    for record in records:
        settings, plan = vars(Settings()) | record["settings"], record["plan"]
        settings = {k: v for k, v in settings.items() if k not in _IRRELEVANT}
        settings |= {"arch": plan["arch"], "eps": plan["attack"]["eps"]}
        if plan["student_arch"] != plan["arch"]:
            settings["student_arch"] = plan["student_arch"]
        settings["student_keeps"] = ",".join(settings["student_keeps"] or []) or None
        for network, accuracy in record["accuracy"].items():
            status = record["stages"][stage_name(network)]["status"]
            outcomes = network, accuracy, record["attack_success"].get(network), status
            rows.append(settings | dict(zip(_OUTCOMES, outcomes, strict=True)))
    table = pd.DataFrame(rows)
    others = [column for column in table if column not in _ALWAYS + _OUTCOMES]
    shown = [
        column
        for column in others
        if table[column].nunique(dropna=False) > 1
        or (column == "student_keeps" and table[column].notna().any())
    ]
    return table.reindex(columns=[*_ALWAYS, *shown, *_OUTCOMES])


def recorded_table(*names: str) -> pd.DataFrame:
    """Return the tidy table of the book's records with these names."""
    return tidy(run for name in names for run in book_record(name)["runs"])


def save_table(table: pd.DataFrame, run_dir: str | Path) -> Path:
    """Write a CSV file that is named by its content, so that no sweep overwrites another."""
    content = table.to_csv(index=False).encode()
    path = Path(run_dir).expanduser() / f"sweep-{hashlib.sha256(content).hexdigest()[:10]}.csv"
    fileformat.write_atomically(path, content)
    return path
