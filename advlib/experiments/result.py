"""A finished run: in memory, and as a folder with ``result.json`` and its networks."""

import platform
import time
from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import advlib
from advlib import checks, hardware
from advlib.data import ImageData
from advlib.experiments import factories, fileformat
from advlib.experiments.fingerprint import fingerprint
from advlib.experiments.fitting import Trained, as_trained
from advlib.experiments.perturbing import Attack, PerturbedSet, load_perturbed
from advlib.experiments.recipes import Plan
from advlib.experiments.stages import Stage
from advlib.nets import NETWORKS, Factory
from advlib.training import Training


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run."""

    record: dict[str, Any]  #: the content of ``result.json``
    path: Path  #: where ``result.json`` is
    plan: Plan  #: the settings, completed by the recipe
    networks: Mapping[str, Trained]  #: the teacher under ``"clean"``, then each student
    stages: dict[str, Stage]  #: each stage's file, and whether it was computed or reused
    data: ImageData | None = None  #: the clean images, which a loaded run does not have
    originals: Tensor | None = None  #: what was perturbed: the training images, or noise

    @property
    def accuracy(self) -> dict[str, float]:
        """The share of clean test images that each network classifies correctly."""
        return self.record["accuracy"]

    def perturbed(self, targets: str = "R") -> PerturbedSet:
        """Load the training set of the student ``targets``."""
        checks.choice("targets", targets, self.record["attack_success"])
        return load_perturbed(str(self.stages[f"attack {targets}"].path))


def stage_name(network: str) -> str:
    return "teacher" if network == "clean" else f"student {network}"


def store_result(
    record: dict[str, Any],
    images: ImageData,
    networks: dict[str, Trained],
    stages: dict[str, Stage],
    started: float,
) -> tuple[dict[str, Any], Path]:
    """Complete the record, and write it where the same run, and only it, will come back to."""
    settings, attack = record["settings"], record["plan"]["attack"]
    run_dir = Path(settings["run_dir"])
    files = {n: Path(str(s.path)).relative_to(run_dir).as_posix() for n, s in stages.items()}
    record = record | {
        "data": {
            "train": len(images.y_train),
            "test": len(images.y_test),
            "shape": images.shape,
            "classes": images.classes,
        },
        "accuracy": {name: network.test_accuracies[-1] for name, network in networks.items()},
        "students_kept": networks[settings["students"][0]].kept,
        "networks": {name: f"{name}.safetensors" for name in networks},
        "stages": {name: {"status": s.status, "file": files[name]} for name, s in stages.items()},
        "timings": {name: round(stage.seconds, 2) for name, stage in stages.items()}
        | {"this run": round(time.perf_counter() - started, 2)},
        "versions": {
            "python": platform.python_version(),
            **{module.__name__: module.__version__ for module in (advlib, torch, np)},
        },
        "hardware": hardware.describe(hardware.check_device(settings["device"])),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    dataset = Path(settings["dataset"]).stem[:40].lstrip(".")
    title = f"{dataset}-{attack['norm']}-eps{attack['eps']:g}-seed{settings['seed']}"
    path = run_dir / f"{title}-{fingerprint(files)[:10]}" / "result.json"
    path.parent.mkdir(exist_ok=True)
    for name, file in record["networks"].items():
        fileformat.link(run_dir / files[stage_name(name)], path.parent / file)
    fileformat.write_json(path, record)
    return fileformat.read_json(path), path


def load_result(
    path: str | Path, factory: Factory | None = None, *, teacher: Factory | nn.Module | None = None
) -> Result:
    """Load a run from its ``result.json`` or its folder. The data is not needed.

    The networks are on the CPU. No code that the file names is imported, so the ``model`` of a
    network that is not advlib's needs one of these:

    :param factory: the factory of your own network.
    :param teacher: the teacher's factory if it had another. For a given teacher, a model of its
        kind or a function that returns one. A copy of that model gets the stored weights.
    """
    path = Path(path).expanduser().resolve()
    path = path / "result.json" if path.is_dir() else path
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. For a folder of many runs, use load_runs.")
    record = fileformat.read_json(path)
    planned = record["plan"]
    sizes = tuple(record["data"]["shape"]), len(record["data"]["classes"])
    roles = {role: planned[role] and Training(**planned[role]) for role in ("teacher", "student")}
    plan = Plan(**planned | roles | {"attack": Attack(**planned["attack"])})
    stages = {
        name: Stage(path.parents[1] / stage["file"], stage["status"], record["timings"][name])
        for name, stage in record["stages"].items()
    }

    given = plan.teacher is None
    # Another network may well accept the teacher's weights, so the students' is no stand-in.
    apart = given or plan.student_arch not in (plan.arch, *NETWORKS)

    def restored(name: str, weights: dict[str, Tensor]) -> nn.Module:
        arch = plan.arch if name == "clean" else plan.student_arch
        own = name == "clean" and (apart or teacher is not None)
        if (maker := NETWORKS.get(arch, teacher if own else factory)) is None:
            keyword = "teacher" if own else "factory"
            raise ValueError(f"The network {arch} is your own: call load_result(path, {keyword}=…)")
        if isinstance(maker, nn.Module) or (own and given):
            model = factories.clone(factories.given_model(maker, *sizes))
        else:
            model = factories.build(maker, *sizes, seed=0)
        model.load_state_dict(weights)
        return model.cpu().eval()

    @cache
    def network(name: str) -> Trained:
        stage = stages[stage_name(name)]
        # Runs without the key "networks" have theirs only among the stages.
        file = path.parent / record["networks"][name] if "networks" in record else stage.path
        stored = fileformat.load(Path(str(file)))
        return as_trained(stored, stage, partial(restored, name, stored.group("weights")))

    networks = _OnDemand({name: partial(network, name) for name in record["accuracy"]})
    return Result(record, path, plan, networks, stages)


class _OnDemand(UserDict):
    """Reads each network when it is asked for, so that the accuracies outlive its file."""

    def __getitem__(self, name: str) -> Trained:
        return self.data[name]()
