"""Run Figure 1 under several settings, and say what a record keeps of each run."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from advlib import Settings, measure, run_experiment
from advlib.data import ImageData
from advlib.experiments import Result
from advlib.nets import Ensemble, FourViews, WhitenPatches, deep_student
from advlib.steps.trained import Trained
from studies.options import Options
from studies.writer import Record

TRIAL: dict[str, Any] = {
    "samples": 20,
    "test_samples": 10,
    "teacher_epochs": 1,
    "student_epochs": 1,
    "steps": 1,
}
Extra = Callable[[Result], Record]  # more entries for one run


def record_runs(cells: Iterable[Settings], options: Options, *extras: Extra) -> Record:
    runs = []
    for cell in cells:
        result = run_cell(cell, options)
        run = without_paths(result.record)
        if "D" in result.networks:
            shares = answer_shares(result.networks["D"].predictions, result.data)
            run["next_class"] = {"D": shares["next"]}
        for extra in extras:
            run |= extra(result)
        runs.append(run)
        print(result.path.parent.name, result.accuracy, flush=True)
    return {"runs": runs}


def run_cell(cell: Settings, options: Options) -> Result:
    cell = placed(cell, options)
    return run_experiment(replace(cell, **TRIAL) if options.trial else cell)


def placed(cell: Settings, options: Options) -> Settings:
    return replace(
        cell, data_dir=str(options.data_dir), run_dir=str(options.run_dir), device=options.device
    )


def without_paths(record: Record) -> Record:
    """Drop the paths, which belong to one machine."""
    settings = {key: value for key, value in record["settings"].items() if not key.endswith("_dir")}
    settings["dataset"] = Path(settings["dataset"]).name
    stages = {name: {"status": stage["status"]} for name, stage in record["stages"].items()}
    data = {key: value for key, value in record["data"].items() if key != "notes"}
    return record | {"settings": settings, "stages": stages, "data": data}


def share(hits: Tensor) -> float:
    return int(hits.sum()) / len(hits)


def answer_shares(answers: Tensor | None, data: ImageData | None) -> dict[str, float]:
    """How often the answers to the clean test images are the true class, and the next one."""
    assert answers is not None and data is not None  # a run that has just ended holds both
    shifts = (answers.cpu() - data.y_test) % len(data.classes)
    return {"true": share(shifts == 0), "next": share(shifts == 1)}


def curve(network: Trained) -> Record:
    """Its training loss and test accuracy, epoch by epoch."""
    losses = [round(loss, 5) for loss in network.losses]
    return {"loss": losses, "accuracy": network.test_accuracies}


def curves(result: Result) -> Record:
    return {"curves": {name: curve(network) for name, network in result.networks.items()}}


def other_answers(result: Result) -> Record:
    """What the weights of students R and D score if they answer in another way."""
    data = result.data
    assert data is not None
    found: Record = {"R": {}, "D": {}}
    for student, scores in found.items():
        for way, model in _ways_to_answer(result, student, data).items():
            answers = measure(model, data.x_test, data.y_test).predictions
            scores[way] = answer_shares(answers, data)
    return {"other_answers": found}


def _ways_to_answer(result: Result, student: str, data: ImageData) -> dict[str, nn.Module]:
    model = deepcopy(result.networks[student].model)
    if isinstance(model, Ensemble):
        equal_shares = [1 / len(model)] * len(model)
        return {"equal shares": Ensemble(list(model), equal_shares)}
    layer = next(model.children())
    usual = deep_student(data.shape, len(data.classes)).get_submodule("network.0")
    assert isinstance(layer, WhitenPatches) and isinstance(usual, WhitenPatches)
    muted = WhitenPatches(data.shape[0], layer.ridge, usual.mute)
    muted.fit(result.perturbed(student).images)
    layer.mute = usual.mute
    layer.gains.copy_(muted.gains)
    return {"muted": model, "muted, four views": FourViews(model)}
