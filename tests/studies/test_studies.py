"""The command that makes the book's records, and the commands that those records hold."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from advlib import run_experiment
from advlib.experiments.tables import tidy
from studies import figure1, writer
from studies.catalogue import GPU_RECORDS, OTHER_RECORDS, STUDIES
from studies.command import main, parse, stored_command
from studies.default_run import DefaultRun

ROOT = Path(__file__).parents[2]
RECORDS = sorted(path.stem for path in writer.BOOK_RESULTS.glob("*.json"))


@pytest.fixture
def book(tmp_path, monkeypatch):
    """An empty folder in place of book/results, below the working directory."""
    folder = tmp_path / "book"
    folder.mkdir()
    monkeypatch.setattr(writer, "BOOK_RESULTS", folder)
    monkeypatch.chdir(tmp_path)
    return folder


def test_the_listing_names_every_record_and_what_makes_it(capsys):
    main([])
    text = capsys.readouterr().out
    assert set(RECORDS) <= set(re.findall(r"(?m)^  (\S+) ", text))
    assert "papermill notebooks/latent_images.ipynb" in text and "benchmarks/risks.py" in text


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_takes_the_shared_options(name):
    options = parse([name, "--device", "cpu", "--cifar", "photos", "--trial"]).options
    assert (options.device, options.cifar, options.trial) == ("cpu", "photos", True)
    assert callable(STUDIES[name].load())


@pytest.mark.parametrize("name", [name for name in RECORDS if name not in GPU_RECORDS])
def test_the_command_of_a_record_still_runs(name):
    command = json.loads((writer.BOOK_RESULTS / f"{name}.json").read_bytes())["command"]
    match shlex.split(command):
        case ["python", "-m", "studies", *arguments]:
            request = parse(arguments)
            assert request.name == name and not request.options.trial
            assert stored_command(request) == command
        case ["papermill", notebook, _, *arguments]:
            cells = json.loads((ROOT / notebook).read_bytes())["cells"]
            (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", ()))
            declared = {line.target.id for line in ast.parse("".join(cell["source"])).body}
            assert name in OTHER_RECORDS and set(arguments[1::3]) <= declared
        case ["python", script, *_]:
            assert name in OTHER_RECORDS and (ROOT / script).is_file()
        case _:
            pytest.fail(f"Nothing runs {command}")


def test_the_studies_that_the_book_names_exist():
    pages = [*ROOT.glob("book/*.md"), *ROOT.glob("notebooks/*.py"), ROOT / "README.md"]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    named = set(re.findall(r"python -m studies ([a-z][\w-]*)", text))
    assert named and named <= set(STUDIES)


def test_it_writes_runs_that_the_book_can_read(small, bars, book, tmp_path, monkeypatch):
    np.savez(tmp_path / "set.npz", x_train=bars[0], y_train=bars[1])
    cells = [replace(small, dataset=tmp_path / "set.npz", seed=seed) for seed in (0, 1)]
    monkeypatch.setattr(figure1, "grid", lambda **_: cells)
    main(["budgets", "--run-dir", str(tmp_path / "work")])
    text = (book / "budgets.json").read_text()
    record = json.loads(text)
    again = [run_experiment(replace(cell, run_dir=tmp_path / "again")) for cell in cells]
    expected = [share for result in again for share in result.accuracy.values()]
    assert tidy(record["runs"])["accuracy"].tolist() == expected
    assert str(tmp_path) not in text and record["command"] == "python -m studies budgets"
    assert len(text.splitlines()) == len(cells) + 2


def test_a_trial_never_reaches_the_book(book):
    main(["wide-linear", "--trial"])
    trial = json.loads(Path("runs/trials/wide-linear.json").read_text())
    assert trial["command"] == "python -m studies wide-linear --trial"
    with pytest.raises(SystemExit, match="no record for the book"):
        main(["wide-linear", "--trial", "--out", "runs/../book/wide-linear.json"])
    assert not list(book.iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("budget", "lists every record"),
        ("--trial budgets", "must come first"),
        ("budgets --out missing/budgets.json", "a folder that exists"),
        ("budgets --out book", "a .json file"),
        ("gap-cifar10", "--resnet20 must name"),
        ("long-cifar10", "--resnet20 must name"),
        ("noise-sweeps --steps 5", "at least 100"),
    ],
)
def test_bad_options_are_refused_before_any_work(command, message, book, tmp_path):
    with pytest.raises(SystemExit, match=message):
        main(command.split())
    assert list(tmp_path.rglob("*")) == [book]


def test_a_write_that_fails_leaves_the_old_record(book, monkeypatch):
    def fill_the_disk(path, text):
        path.write_bytes(text[:5].encode())
        raise OSError("No space left")

    path = book / "record.json"
    writer.write_record(path, {"runs": [1, 2]})
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space left"):
        writer.write_record(path, {"runs": [3]})
    assert json.loads(path.read_text()) == {"runs": [1, 2]} and list(book.iterdir()) == [path]


def test_the_parts_of_the_default_run_are_those_of_figure_1(book):
    labels = np.arange(30) % 3
    images = np.random.default_rng(0).integers(0, 64, (30, 32, 32, 3), dtype=np.uint8)
    images[np.arange(30), :, :, labels] *= 4  # each class is bright in its own channel
    np.savez("set.npz", x_train=images, y_train=labels)
    parts = DefaultRun(parse(["photographs", "--cifar", "set.npz"]).options, seed=1)
    whole = run_experiment(*figure1.cifar_grid("set.npz", seed=1, students="R"))
    perturbed = whole.perturbed("R")
    student = parts.train_student(perturbed.images, "R")
    assert parts.plan == whole.plan
    assert parts.teacher.losses == pytest.approx(whole.networks["clean"].losses, rel=1e-3)
    assert torch.equal(parts.perturb(parts.teacher, "R").targets, perturbed.targets)
    assert student.stage.path.samefile(whole.networks["R"].stage.path)


def test_the_studies_for_a_gpu_need_no_git_jupyter_or_dask(tmp_path):
    absent = ["IPython", "distributed", "sklearn", "threadpoolctl", "advlib.book_results"]
    program = (
        f"import runpy, sys; sys.modules |= dict.fromkeys({absent});"
        "runpy.run_module('studies', run_name='__main__')"
    )
    arguments = ["paper-attack", "--trial", "--run-dir", tmp_path]
    no_git = os.environ | {"PATH": ""}
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, env=no_git, check=True)
    assert json.loads((tmp_path / "trials" / "paper-attack.json").read_text())["commit"] is None
