"""One run of Definition 1.1: a teacher, its perturbations, and students that see nothing else."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from advlib import hardware
from advlib.data import ImageData, load_data
from advlib.data.memory import require_memory
from advlib.experiments import factories
from advlib.experiments.fileformat import Stored
from advlib.experiments.fitting import Trained, adopt, fit
from advlib.experiments.flags import repeatable
from advlib.experiments.perturbing import Attack, PerturbedSet, perturb
from advlib.experiments.recipes import Plan, family, make_plan
from advlib.experiments.result import Result, store_result
from advlib.experiments.settings import Settings
from advlib.experiments.stages import Report, Workspace
from advlib.experiments.students import STUDENTS, TARGETS, draw_targets, usual_students
from advlib.nets import Factory
from advlib.seeds import derived_seed, generator, seeded

ADVERSARIAL_TRAINING_STEPS = 5


@repeatable()
def run_experiment(
    settings: Settings | None = None,
    *,
    data: Any = None,
    factory: Factory | None = None,
    teacher: nn.Module | None = None,
    report: Report | None = None,
) -> Result:
    """Train a teacher, perturb its training images towards wrong labels, and train students.

    Finished stages are kept under ``settings.run_dir`` and reused, and unfinished ones go on
    where they stopped. ``result.json`` is written last.

    :param data: in place of ``settings.dataset``: torch Datasets ``(train, test)`` of (image,
        label), or tensors or arrays ``(x_train, y_train, x_test, y_test)``. Without the test
        part, a fifth is held out.
    :param factory: ``factory(shape, classes)`` returns a fresh network, in place of
        ``settings.arch``. ``shape`` is (channels, height, width), and pixels lie in [0, 1].
    :param teacher: a trained network, which is used as it is and never changed. ``factory`` or
        ``settings.arch`` then makes only the students.
    :param report: called as ``report(stage, done, total, unit)`` while the run goes on.
    """
    started, settings = time.perf_counter(), settings or Settings()
    _refuse_conflicts(settings, data=data, factory=factory, teacher=teacher)
    hardware.check_device(settings.device)
    place = Workspace(settings.run_dir, settings.device, report)
    choice = {name: getattr(settings, name) for name in ("samples", "test_samples", "split")}
    source = settings.dataset if data is None else data
    images = load_data(source, settings.data_dir, settings.pixels, **choice)
    place.named("data").tell(0, 0, images.describe())
    sizes, students = (images.shape, len(images.classes)), settings.students
    students = students or usual_students(len(images.classes))
    originals = _originals(images, settings)

    if settings.teacher:
        teacher = _load_teacher(settings.teacher, images)
    own = factory and f"own:{getattr(factory, '__name__', type(factory).__name__)}"
    given = None if teacher is None else f"given:{settings.teacher or type(teacher).__name__}"
    plan = make_plan(settings, family(settings.dataset, images.shape[0]), own, given)
    pupil = factory if factory and not settings.student_arch else None
    pupil = pupil or factories.find_factory(plan.student_arch)
    keep = settings.student_keeps or ()
    factories.check_fresh(pupil, *sizes, keep)  # before the teacher's time is spent
    watch, seed = (images.x_test, images.y_test), partial(derived_seed, settings.seed)
    train = partial(fit, classes=len(images.classes), watch=watch)

    if teacher is None:
        robust = Attack(settings.teacher_eps, settings.norm, ADVERSARIAL_TRAINING_STEPS)
        clean = train(
            factory or plan.arch,
            images.x_train,
            images.y_train,
            plan.teacher,
            seed=seed("teacher"),
            keep="all",  # only students must start from scratch
            adversary=robust if robust.eps else None,
            workspace=place.named("teacher"),
        )
    else:
        factories.check_fits(teacher, *sizes)
        clean = adopt(teacher, watch, place.named("teacher"))
    networks, stages, success = {"clean": clean}, {"teacher": clean.stage}, {}
    for scheme in (name for name in students if name in TARGETS):
        lesson = _lesson(
            scheme, clean, images, originals, plan=plan, settings=settings, place=place
        )
        assert lesson.stage
        stages[f"attack {scheme}"] = lesson.stage
        success[scheme] = int(lesson.success.sum()) / len(lesson)
        controls = students if scheme == students[0] else ()
        for name, x in _training_sets(lesson, originals, controls):
            here = place.named(f"student {name}")
            networks[name] = train(
                pupil,
                x,
                lesson.targets,
                plan.student,
                seed=seed("student"),
                keep=keep,
                workspace=here,
            )
            stages[here.name] = networks[name].stage

    asked = (
        asdict(settings) | {"students": students} | ({} if data is None else {"dataset": "tensors"})
    )
    record = {"settings": asked, "plan": asdict(plan), "attack_success": success}
    networks = {name: networks[name] for name in ("clean", *students)}
    record, path = store_result(record, images, networks, stages, started)
    return Result(record, path, plan, networks, stages, data=images, originals=originals)


def _refuse_conflicts(settings: Settings, **arguments: Any) -> None:
    for argument, name in {"data": "dataset", "factory": "arch", "teacher": "teacher"}.items():
        if arguments[argument] is not None and getattr(settings, name) != getattr(Settings, name):
            raise ValueError(f"Give {argument} or settings.{name}, not both")
    if settings.teacher or arguments["teacher"] is not None:
        for name, value in vars(settings).items():
            if name.startswith("teacher_") and value != getattr(Settings, name):
                raise ValueError(f"{name} cannot apply, since a given teacher is never trained")


def _load_teacher(name: str, images: ImageData) -> nn.Module:
    load: Any = factories.find_factory(name)
    if isinstance(load, nn.Module):
        return load
    with seeded(0, "given teacher", torch.device("cpu")):
        return load() if factories.accepts(load) else load(images.shape, len(images.classes))


def _originals(images: ImageData, settings: Settings) -> Tensor:
    """What the perturbations are added to."""
    x, copies = images.x_train, settings.copies
    if copies > 1:
        # The originals, the perturbed set, a control made from it, and a working copy.
        require_memory(4 * copies * x.nbytes, f"copies={copies}")
    if settings.base == "noise":
        return torch.rand(
            copies * len(x), *images.shape, generator=generator(settings.seed, "noise")
        )
    return x.repeat(copies, 1, 1, 1) if copies > 1 else x


def _lesson(
    scheme: str,
    teacher: Trained,
    images: ImageData,
    originals: Tensor,
    *,
    plan: Plan,
    settings: Settings,
    place: Workspace,
) -> PerturbedSet:
    labels, indices = (t.repeat(settings.copies) for t in (images.y_train, images.indices))
    targets = draw_targets(scheme, labels, len(images.classes), settings.seed)
    assert teacher.stage.path
    names = {"targets": scheme, "base": settings.base, "classes": images.classes}
    origin = Stored(
        {"labels": labels, "indices": indices}, names | {"teacher": teacher.stage.path.parent.name}
    )
    here = place.named(f"attack {scheme}")
    return perturb(
        teacher.model,
        originals,
        targets,
        plan.attack,
        seed=settings.seed,
        origin=origin,
        workspace=here,
    )


def _training_sets(
    lesson: PerturbedSet, originals: Tensor, students: tuple[str, ...]
) -> Iterator[tuple[str, Tensor]]:
    """Yield the images of the lesson's own student, and then of the controls among ``students``."""
    yield lesson.settings["targets"], lesson.images
    for name in students:
        if images := STUDENTS[name].images:
            yield name, images(originals, lesson.images, lesson.settings["seed"])
