"""The recipes, and how they combine with a user's settings into the plan of a run."""

import math
from dataclasses import dataclass, replace
from typing import Any

from advlib.experiments.perturbing import Attack
from advlib.experiments.settings import Settings
from advlib.hardware import check_device, has_fast_bf16
from advlib.nets import NETWORKS
from advlib.training import Training

# The budgets of Kumano et al.
BUDGETS = {
    "mnist": {"l2": 2.0, "linf": 0.3, "l0": 10.0},
    "fashion-mnist": {"l2": 2.0, "linf": 0.3, "l0": 35.0},
    "cifar10": {"l2": 0.5, "linf": 0.1, "l0": 150.0},
}
MOST_EPOCHS_FOR_SMALL_SETS = 30


@dataclass(frozen=True)
class Recipe:
    arch: str
    teacher: Training
    student: Training
    steps: int = 10
    step_per_eps: float | None = None  # None: the tuned schedule
    precision: str | None = None  # None: bfloat16 where the hardware has it
    student_arch: str | None = None  # None: the teacher's
    others: "Recipe | None" = None  # trains any network but a patchnet, in place of these rates
    fewest_pixels: int = 0  # a small set gets more epochs, until the network has seen this many

    def training(self, role: str, network: str, pixels: float) -> Training:
        if self.others and not network.startswith("patchnet"):
            return self.others.training(role, network, pixels)
        usual = getattr(self, role)
        enough = min(math.ceil(self.fewest_pixels / pixels), MOST_EPOCHS_FOR_SMALL_SETS)
        return replace(usual, epochs=max(usual.epochs, enough))


def _appendix_c(arch: str, epochs: int, lr: float, augment: str = "none") -> Recipe:
    training = Training(epochs, lr, schedule="plateau", augment=augment)
    return Recipe(arch, training, training, steps=100, step_per_eps=1 / 5, precision="float32")


# Chosen on validation images.
_QUICK = Recipe("mlp", Training(15, 0.1, weight_decay=1e-2), Training(30, 0.05))
_PHOTOGRAPHS = Recipe(
    "patchnet",
    Training(4, 0.2, augment="shift-flip"),
    Training(4, 0.2, augment="shift-flip"),
    steps=3,
    precision="float32",  # bfloat16 rounds a bright pixel by a quarter of a typical perturbation
    student_arch="patchnet-whitened",
    others=_QUICK,
    fewest_pixels=50_000 * 32 * 32,
)


def _grey(teacher: Training, student: Training) -> Recipe:
    return Recipe(
        "patchnet-dense",
        teacher,
        student,
        steps=5,
        student_arch="patchnet-slim",
        others=_QUICK,
        fewest_pixels=2 * 60_000 * 28 * 28,
    )


RECIPE_TABLE = {
    "quick": {"mnist": _QUICK, "fashion-mnist": _QUICK, "cifar10": _PHOTOGRAPHS},
    "cpu": {
        "mnist": _grey(
            Training(5, 0.05, 2.5e-3, augment="shift"), Training(6, 0.05, 1e-2, augment="shift")
        ),
        "fashion-mnist": _grey(Training(12, 0.05, 2e-3), Training(5, 0.1, 2e-3, augment="shift")),
        "cifar10": replace(
            _PHOTOGRAPHS,
            arch="patchnet-deep",
            teacher=Training(10, 0.1, augment="shift-flip"),
            steps=4,
            student_arch="patchnet-deep-student",
            student=Training(9, 4e-3, 0.1, augment="shift-flip", optimiser="adamw"),
        ),
    },
    "paper": {
        "mnist": _appendix_c("convnet", epochs=100, lr=0.01),
        "fashion-mnist": _appendix_c("convnet", epochs=200, lr=0.01),
        "cifar10": _appendix_c("wrn-28-10", epochs=200, lr=0.1, augment="crop-flip"),
    },
}


@dataclass(frozen=True)
class Plan:
    """A run with nothing left open."""

    arch: str  #: the teacher's network. Yours are named ``own:NAME``, or ``given:NAME`` if trained
    student_arch: str
    teacher: Training | None  #: ``None`` for a teacher that came trained
    student: Training
    attack: Attack


def family(dataset: str, channels: int) -> str:
    """Whose values apply: other grey images take MNIST's, and colour images CIFAR-10's."""
    return dataset if dataset in BUDGETS else "mnist" if channels == 1 else "cifar10"


def make_plan(
    settings: Settings,
    like: str,
    own: str | None = None,
    given: str | None = None,
    *,
    pixels: float = math.inf,
) -> Plan:
    """Fill in what ``settings`` leave open from the recipe for the data set ``like``.

    ``own`` names the user's factory, ``given`` their trained teacher, and ``pixels`` counts those
    of the training images.
    """
    recipe = RECIPE_TABLE[settings.recipe][like]
    chosen = own or settings.arch
    arch = chosen or recipe.arch
    student_arch = settings.student_arch or chosen or recipe.student_arch or arch

    def training(role: str, network: str) -> Training:
        usual = recipe.training(role, network, pixels)
        return _adjusted(usual, settings.given(Training, f"{role}_"))

    eps = BUDGETS[like][settings.norm] if settings.eps is None else settings.eps
    # A network of the user's own may not survive a cast, so it is cast only on request.
    cast = not given and arch in NETWORKS and has_fast_bf16(check_device(settings.device))
    attack = Attack(
        eps,
        steps=recipe.steps,
        step_size=(recipe.step_per_eps or 0) * eps or None,
        precision=None if given else recipe.precision or ("bfloat16" if cast else "float32"),
        random_start=settings.copies > 1,
    )
    return Plan(
        given or arch,
        student_arch,
        None if given else training("teacher", arch),
        training("student", student_arch),
        replace(attack, **settings.given(Attack, "attack_")),
    )


def _adjusted(training: Training, changes: dict[str, Any]) -> Training:
    """A recipe's rate and weight decay suit only its own optimiser."""
    if changes.get("optimiser", training.optimiser) != training.optimiser:
        training = replace(training, optimiser=changes["optimiser"], lr=None, weight_decay=None)
    return replace(training, **changes)
