"""One run of Definition 1.1: a teacher, its perturbations, and students that see nothing else."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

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
from advlib.experiments.stages import Report, Stage, Workspace
from advlib.experiments.students import CONTROLS, STUDENTS, TARGETS, draw_targets, usual_students
from advlib.nets import Factory
from advlib.seeds import derived_seed, generator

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
    choosing = ("samples", "test_samples", "split", "train_from", "test_from")
    choice = {name: getattr(settings, name) for name in choosing}
    source = settings.dataset if data is None else data
    images = load_data(source, settings.data_dir, settings.pixels, **choice)
    place.named("data").tell(0, 0, images.describe())

    if settings.teacher:
        load = factories.find_factory(settings.teacher)
        teacher = factories.given_model(load, images.shape, len(images.classes))
    own = factory and f"own:{getattr(factory, '__name__', type(factory).__name__)}"
    given = None if teacher is None else f"given:{settings.teacher or type(teacher).__name__}"
    like, pixels = family(settings.dataset, images.shape[0]), images.x_train[:, 0].numel()
    plan = make_plan(settings, like, own, given, pixels=pixels)
    run = _Run(settings, plan, images, _originals(images, settings), place, factory)
    students = settings.students or usual_students(len(images.classes))
    run.check_students()  # before the teacher's time is spent

    networks = {"clean": run.train_teacher() if teacher is None else run.adopt_teacher(teacher)}
    stages, success = {"teacher": networks["clean"].stage}, {}
    for scheme in (name for name in students if name in TARGETS):
        lesson = run.make_lesson(scheme, networks["clean"])
        stages[f"attack {scheme}"] = cast(Stage, lesson.stage)
        success[scheme] = int(lesson.success.sum()) / len(lesson)
        controls = [name for name in students if name in CONTROLS and scheme == students[0]]
        for name in (scheme, *controls):
            networks[name] = run.train_student(name, lesson)
            stages[f"student {name}"] = networks[name].stage

    asked = asdict(settings) | {"students": students}
    asked |= {} if data is None else {"dataset": "tensors"}
    record = {"settings": asked, "plan": asdict(plan), "attack_success": success}
    networks = {name: networks[name] for name in ("clean", *students)}
    record, path = store_result(record, images, networks, stages, started)
    return Result(record, path, plan, networks, stages, data=images, originals=run.originals)


@dataclass(frozen=True)
class _Run:
    """The three steps, with the arguments that one run gives them."""

    settings: Settings
    plan: Plan
    data: ImageData
    originals: Tensor
    place: Workspace
    factory: Factory | None

    def factory_of(self, arch: str) -> Factory:
        own = self.factory if arch.startswith("own:") else None
        return own or factories.find_factory(arch)

    def check_students(self) -> None:
        factory, keep = self.factory_of(self.plan.student_arch), self.settings.student_keeps or ()
        factories.check_fresh(factory, self.data.shape, len(self.data.classes), keep)

    def shared(self, role: str, name: str) -> dict[str, Any]:
        return {
            "classes": len(self.data.classes),
            "seed": derived_seed(self.settings.seed, role),
            "watch": (self.data.x_test, self.data.y_test),
            "workspace": self.place.named(name),
        }

    def train_teacher(self) -> Trained:
        robust = Attack(self.settings.teacher_eps, self.settings.norm, ADVERSARIAL_TRAINING_STEPS)
        options = self.shared("teacher", "teacher")
        options["adversary"] = robust if robust.eps else None
        factory, x, y = self.factory_of(self.plan.arch), self.data.x_train, self.data.y_train
        return fit(factory, x, y, self.plan.teacher, keep="all", **options)  # it may be fine-tuned

    def adopt_teacher(self, model: nn.Module) -> Trained:
        factories.check_fits(model, self.data.shape, len(self.data.classes))
        return adopt(model, (self.data.x_test, self.data.y_test), self.place.named("teacher"))

    def make_lesson(self, scheme: str, teacher: Trained) -> PerturbedSet:
        settings, data = self.settings, self.data
        labels, indices = data.y_train.repeat(settings.copies), data.indices.repeat(settings.copies)
        targets = draw_targets(scheme, labels, len(data.classes), settings.seed)
        names = {"targets": scheme, "base": settings.base, "classes": data.classes}
        names["teacher"] = cast(Path, teacher.stage.path).parent.name
        return perturb(
            teacher.model,
            self.originals,
            targets,
            self.plan.attack,
            seed=settings.seed,
            origin=Stored({"labels": labels, "indices": indices}, names),
            workspace=self.place.named(f"attack {scheme}"),
        )

    def train_student(self, name: str, lesson: PerturbedSet) -> Trained:
        x = STUDENTS[name].images(self.originals, lesson.images, self.settings.seed)
        factory, keep = self.factory_of(self.plan.student_arch), self.settings.student_keeps or ()
        options = self.shared("student", f"student {name}")
        return fit(factory, x, lesson.targets, self.plan.student, keep=keep, **options)


def _refuse_conflicts(settings: Settings, **arguments: Any) -> None:
    for argument, name in {"data": "dataset", "factory": "arch", "teacher": "teacher"}.items():
        if arguments[argument] is not None and getattr(settings, name) != getattr(Settings, name):
            raise ValueError(f"Give {argument} or settings.{name}, not both")
    if settings.teacher or arguments["teacher"] is not None:
        for name, value in vars(settings).items():
            if name.startswith("teacher_") and value != getattr(Settings, name):
                raise ValueError(f"{name} cannot apply, since a given teacher is never trained")


def _originals(images: ImageData, settings: Settings) -> Tensor:
    """What the perturbations are added to."""
    x, copies = images.x_train, settings.copies
    if copies > 1:
        # The originals, the perturbed set, a control made from it, and a working copy.
        require_memory(4 * copies * x.nbytes, f"copies={copies}")
    if settings.base == "noise":
        draws = generator(settings.seed, "noise")
        return torch.rand(copies * len(x), *images.shape, generator=draws)
    return x.repeat(copies, 1, 1, 1) if copies > 1 else x
