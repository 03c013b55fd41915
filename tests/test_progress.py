"""What a long call shows, in a terminal and in a notebook, and how it is turned off."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
from filelock import FileLock

from advlib import Attack, Training, fit, perturb, pgd, run_experiment

X, Y = torch.linspace(0, 1, 100)[:, None], torch.arange(100) // 50


@pytest.fixture(autouse=True)
def not_quiet(monkeypatch):
    monkeypatch.delenv("ADVLIB_QUIET", raising=False)


def test_a_run_shows_its_plan_and_each_stages_loss_and_time_left(small, bars, capsys):
    result = run_experiment(small, data=bars)
    printed, shown = capsys.readouterr()
    assert not printed and shown.index("eps 2, 2 steps") < shown.index("teacher:")
    assert "guesses has a loss of 1.0986" in shown and "reach their target" in shown
    loss = result.networks["R"].losses[-1]
    assert re.search(rf"student R: \d\d:\d\d left, epoch 2 of 2, loss {loss:.4f}", shown)
    run_experiment(small, data=bars)
    assert capsys.readouterr().err.count("reused") == 3


def test_an_attack_shows_its_success_on_all_images_so_far(capsys):
    x = torch.linspace(0, 1, 1100)[:, None]  # the last chunk holds only images of class 1
    teacher = torch.nn.Linear(1, 2)
    teacher.load_state_dict({"weight": torch.tensor([[0.0], [1]]), "bias": torch.tensor([0.5, 0])})
    perturb(teacher, x, torch.ones(1100, dtype=torch.long), Attack(0.1, steps=3))
    assert "1100 of 1100, 60% reach their target" in capsys.readouterr().err


def test_it_is_turned_off_or_replaced(small, bars, capsys, monkeypatch):
    heard = []
    run_experiment(small, data=bars, report=lambda *call: heard.append(call))
    assert ("teacher", 1, 2, "epoch") in heard and ("attack R", 48, 48, "image") in heard
    monkeypatch.setenv("ADVLIB_QUIET", "1")
    fit("linear", X, Y, Training(1))
    assert not capsys.readouterr().err


def test_an_attack_shows_itself_only_if_it_is_long_and_alone(capsys):
    pgd(lambda x: x - 0.5, X, Y, 0.1)
    assert not capsys.readouterr().err
    fit("linear", X, Y, adversary=Attack(0.01, steps=1))
    assert "pgd" not in capsys.readouterr().err
    pgd(lambda x: time.sleep(0.1) or x - 0.5, X, Y, 0.1, steps=21)
    assert re.search(r"pgd: \S+ left, sample \d+ of 100", capsys.readouterr().err)


def test_a_run_that_waits_for_another_says_so(small, bars):
    path, waiting = Path(run_experiment(small, data=bars).stages["teacher"].path), threading.Event()
    path.unlink()
    with ThreadPoolExecutor(1) as pool, FileLock(path.with_name("lock")):
        report = lambda *call: "waiting" in call[-1] and waiting.set()  # noqa: E731
        pool.submit(run_experiment, small, data=bars, report=report)
        assert waiting.wait(60) and not path.exists()
    assert path.exists()


def test_a_notebook_shows_it_too(tmp_path):
    """The kernel does without torch, which is slow to import. `test_command` trains in one."""
    source = """
from advlib.progress import progress
with progress("fit", 15, "epoch") as advance:
    advance(15, lambda: ", loss 0.5")
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.execute(notebook, cwd=tmp_path)
    shown = "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert "epoch 15 of 15, loss" in shown
