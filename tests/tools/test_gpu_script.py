"""The order, time limit and resumption of tools/gpu.py, with small jobs in place of its own."""

import ast
import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOB = """
import pathlib, sys, time
job, records, folder = sys.argv[1], *map(pathlib.Path, sys.argv[2:])
with (folder / "order").open("a") as order:
    print(job, file=order)
if (folder / f"{job}.fails").exists():
    sys.exit("no data")
if (folder / f"{job}.hangs").exists():
    time.sleep(600)
(records / f"{job}.json").write_text("{}")
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    main = runpy.run_path(str(ROOT / "tools" / "gpu.py"))["main"]
    main.__globals__["command"] = lambda job, _, records: ["-c", JOB, job, records, tmp_path]

    def run(*options):
        places = ["--run-dir", str(tmp_path / "work"), "--out", str(tmp_path / "out")]
        monkeypatch.setattr(sys, "argv", ["gpu.py", "--rehearse", *places, *options])
        (tmp_path / "order").write_text("")
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, (tmp_path / "order").read_text().split()

    return run


def test_it_goes_on_after_a_failure_and_after_its_time_limit(script, tmp_path):
    def jobs():
        return json.loads((tmp_path / "out" / "gpu-jobs.json").read_text())["jobs"]

    (tmp_path / "tests.fails").touch()
    (tmp_path / "gpu-scales.hangs").touch()
    assert script("--minutes", "0.05") == (1, ["tests", "pgd-benchmark-gpu", "gpu-scales"])
    assert [job["status"] for job in jobs().values()] == ["failed", "done", "stopped"]
    assert jobs()["tests"]["last_line"] == "no data"

    (tmp_path / "tests.fails").unlink()
    (tmp_path / "gpu-scales.hangs").unlink()
    assert script() == (0, ["gpu-scales", "gpu-cifar10", "paper-mnist-gpu", "tests"])
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"gpu-jobs", *jobs()}
    assert script() == (0, [])
    assert script("--again", "--jobs", "gpu-scales") == (0, ["gpu-scales"])

    shutil.rmtree(tmp_path / "work")  # a new machine has only the records
    assert script() == (0, []) and len(jobs()) == 5
    assert "another GPU or data" in script("--cifar", "other")[0]


def test_a_rehearsal_stays_out_of_the_book(script, capsys):
    assert script("--out", str(ROOT / "book" / "results")) == (2, [])
    assert "no record for the book" in capsys.readouterr().err


def test_it_names_every_file_with_a_test_for_the_gpu():
    def needs_gpu(path):
        nodes = ast.walk(ast.parse(path.read_text()))
        tests = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name.startswith("test"))
        return any(a.arg in ("device", "gpu") for test in tests for a in test.args.args)

    paths = filter(needs_gpu, (ROOT / "tests").rglob("test_*.py"))
    files = [path.relative_to(ROOT).as_posix() for path in paths]
    assert sorted(files) == runpy.run_path(str(ROOT / "tools" / "gpu.py"))["TEST_FILES"]
