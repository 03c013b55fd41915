"""One run of Definition 1.1: a teacher, its perturbations, and students that see nothing else."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from advlib import hardware
from advlib.data import ImageData, from_arrays, load_data
from advlib.data.images import subsample, take
from advlib.experiments.attack_stage import attack_stage
from advlib.experiments.network_stage import build_network, network_stage
from advlib.experiments.perturbed import PerturbedSet
from advlib.experiments.recipes import family, make_plan
from advlib.experiments.result import Result, make_record, write_result
from advlib.experiments.settings import CONTROLS, TARGETS, Settings, find_factory
from advlib.experiments.store import Report, Store
from advlib.nets import Factory
from advlib.seeds import derived_seed, generator


def run_experiment(
    settings: Settings | None = None,
    *,
    data: Sequence[Any] | None = None,
    factory: Factory | None = None,
    report: Report | None = None,
) -> Result:
    """Train a teacher, perturb its training images towards wrong labels, and train students.

    Finished stages are kept under ``settings.run_dir`` and reused, and unfinished ones go on
    where they stopped. ``result.json`` is written last.

    :param data: ``(x_train, y_train)`` or ``(x_train, y_train, x_test, y_test)``, as tensors or
        arrays, in place of ``settings.dataset``.
    :param factory: ``factory(shape, classes)`` returns a fresh network, in place of
        ``settings.arch``. ``shape`` is (channels, height, width), and pixels lie in [0, 1].
    :param report: called as ``report(stage, done, total, unit)`` while the run goes on.
    """
    started = time.perf_counter()
    settings = settings or Settings()
    if (data is not None and settings.dataset != Settings.dataset) or (factory and settings.arch):
        raise ValueError("Give data or settings.dataset, and factory or settings.arch, not both")
    device = hardware.check_device(settings.device)
    store = Store(Path(settings.run_dir), device, report or (lambda *_: None))
    images, indices = _prepare_data(settings, data)
    own_name = factory and f"own:{getattr(factory, '__name__', type(factory).__name__)}"
    plan = make_plan(settings, family(settings.dataset, images.shape[0]), device, own_name)
    teacher_factory = factory or find_factory(plan.arch)
    student_factory = find_factory(plan.student_arch) if settings.student_arch else teacher_factory
    _check_fresh(student_factory, images)

    originals = images.x_train
    if settings.base == "noise":
        originals = torch.rand(originals.shape, generator=generator(settings.seed, "noise"))
    robust = (settings.teacher_eps, settings.norm) if settings.teacher_eps else None
    teacher_seed, student_seed = (
        derived_seed(settings.seed, who) for who in ("teacher", "student")
    )
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        teacher = network_stage(
            store, "teacher", teacher_factory, images, plan.teacher, teacher_seed, robust
        )
        networks, stages, success = {"clean": teacher}, {"teacher": teacher.cost}, {}
        for scheme in (s for s in settings.students if s in TARGETS):
            perturbed, stages[f"attack {scheme}"] = attack_stage(
                store,
                scheme,
                teacher,
                replace(images, x_train=originals),
                indices,
                plan.attack,
                settings.seed,
                settings.base,
            )
            success[scheme] = int(perturbed.success.sum()) / len(perturbed)
            for student, x in _training_sets(scheme, perturbed, originals, settings):
                lesson = replace(images, x_train=x, y_train=perturbed.targets)
                name = f"student {student}"
                networks[student] = network_stage(
                    store, name, student_factory, lesson, plan.student, student_seed
                )
                stages[name] = networks[student].cost

    networks = {name: networks[name] for name in ("clean", *settings.students)}
    asked = asdict(settings) | ({} if data is None else {"dataset": "tensors"})
    record = make_record(asked, plan, images, networks, stages, success, store, started)
    path = write_result(store.run_dir, record)
    return Result(json.loads(path.read_bytes()), path, plan, images, originals, networks, stages)


def _prepare_data(settings: Settings, arrays: Sequence[Any] | None) -> tuple[ImageData, Tensor]:
    """Return the images to use, and the places of the training images in their split."""
    if arrays is None:
        data = load_data(settings.dataset, settings.data_dir, settings.pixels)
    elif isinstance(arrays, tuple | list) and len(arrays) in (2, 4):
        data = from_arrays(*arrays, pixels=settings.pixels)
    else:
        raise ValueError("data must be (x_train, y_train) or (x_train, y_train, x_test, y_test)")
    if settings.split == "validation":
        data = data.for_validation()
    train = subsample(data.y_train, settings.samples, "samples")
    return take(data, train, subsample(data.y_test, settings.test_samples, "test_samples")), train


def _training_sets(
    scheme: str, perturbed: PerturbedSet, originals: Tensor, settings: Settings
) -> Iterator[tuple[str, Tensor]]:
    """Yield the images of each student that learns these targets. Controls go with the first."""
    yield scheme, perturbed.images
    controls = [s for s in settings.students if s in CONTROLS and scheme == settings.students[0]]
    if "no_perturbation" in controls:
        yield "no_perturbation", originals
    if "shuffled" in controls:
        order = torch.randperm(len(originals), generator=generator(settings.seed, "shuffle"))
        yield "shuffled", (perturbed.images - originals)[order].add_(originals).clamp_(0, 1)


def _check_fresh(factory: Factory, data: ImageData) -> None:
    """A student that shared the teacher's weights would seem to learn from anything."""
    first, second = (build_network(factory, data, seed) for seed in (0, 1))
    trainable = {id(parameter) for parameter in first.parameters() if parameter.requires_grad}
    if any(id(parameter) in trainable for parameter in second.parameters()):
        raise ValueError("The factory must make a new network on each call, sharing no weights")
