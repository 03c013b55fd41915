"""The recipes, and how they combine with a user's settings into the plan of a run."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from advlib.attacks.kumano import usual_step
from advlib.data import DATASETS
from advlib.experiments.settings import Settings
from advlib.hardware import check_device, fp32_precision, has_fast_bf16
from advlib.nets import NETWORKS, PATCHNETS, Shape
from advlib.steps.attack import Attack
from advlib.training import Training

# The budgets of Kumano et al.
BUDGETS = {
    "mnist": {"l2": 2.0, "linf": 0.3, "l0": 10.0},
    "fashion-mnist": {"l2": 2.0, "linf": 0.3, "l0": 35.0},
    "cifar10": {"l2": 0.5, "linf": 0.1, "l0": 150.0},
}
# Their last-epoch accuracies in each norm, as (teacher, R, D). They are read, to about one point,
# from the curves in the repository s-kumano/learning-from-adversarial-perturbations.
PUBLISHED = {
    "mnist": {"l2": (0.994, 0.930, 0.385), "linf": (0.994, 0.89, 0.11), "l0": (0.994, 0.28, 0.01)},
    "fashion-mnist": {
        "l2": (0.915, 0.549, 0.253),
        "linf": (0.915, 0.61, 0.23),
        "l0": (0.915, 0.10, 0.01),
    },
    "cifar10": {
        "l2": (0.951, 0.771, 0.428),
        "linf": (0.951, 0.77, 0.52),
        "l0": (0.951, 0.55, 0.17),
    },
}
# Ilyas et al., Table 1, for CIFAR-10 at the same L2 budget. Their random targets are our U.
ILYAS_ET_AL = {"U": 0.633, "D": 0.437}
# A recipe's noise is at most this many times the perturbation of one value, or it would hide it.
MOST_NOISE = 2.25
MOST_EPOCHS = 30  # to which a recipe's epochs are raised for a small set


@dataclass(frozen=True)
class Recipe:
    arch: str
    teacher: Training
    student: Training
    steps: int = 10
    method: str = "pgd"
    always_mixed: bool = False  # whether every network trains and is attacked in 16 bits
    student_arch: str | None = None  # None: the teacher's
    # A small set gets more epochs, until the network has seen this many pixels.
    fewest_pixels: int = 0


def _as_published(arch: str, epochs: int, student_lr: float, augment: str = "none") -> Recipe:
    """The authors' program. benchmarks/authors_program.py holds this against their code."""
    # At this rate the convnet often diverges in its first epoch, whatever the precision.
    teacher = Training(epochs, 0.1, schedule="plateau", augment=augment, retries=5)
    student = replace(teacher, lr=student_lr)
    return Recipe(arch, teacher, student, steps=100, method="kumano", always_mixed=True)


# Chosen on validation images.
_QUICK = Recipe("mlp", Training(15, 0.1, weight_decay=1e-2), Training(30, 0.05))
_PHOTOGRAPHS = Recipe(
    "patchnet-whitened",
    Training(4, 0.2, augment="shift-flip"),
    # Unlike a shift, noise leaves the perturbation where the teacher put it.
    Training(4, 0.2, 2e-3, noise=0.02),
    steps=3,
    student_arch="patchnet-fully-whitened",
    fewest_pixels=50_000 * 32 * 32,
)
_DIGITS = Recipe(
    "patchnet-dense",
    Training(3, 0.05, 5e-3, augment="shift"),
    Training(12, 0.1, 1e-3, augment="shift"),
    steps=5,
    student_arch="patchnet-pair",
    fewest_pixels=2 * 60_000 * 28 * 28,
)
RECIPE_TABLE = {
    "quick": {"mnist": _QUICK, "fashion-mnist": _QUICK, "cifar10": _PHOTOGRAPHS},
    "cpu": {
        "mnist": _DIGITS,
        "fashion-mnist": replace(
            _DIGITS,
            teacher=Training(12, 0.05, 2e-3),
            student_arch="patchnet-slim",
            student=Training(5, 0.1, 2e-3, augment="shift"),
        ),
        "cifar10": replace(
            _PHOTOGRAPHS,
            arch="patchnet-deep-whitened",
            teacher=Training(6, 0.1, augment="shift-flip"),
            steps=4,
            student_arch="patchnet-deep-fully-whitened",
            student=Training(6, 0.1, 6e-3, noise=0.02),
        ),
    },
    "paper": {
        "mnist": _as_published("convnet", epochs=100, student_lr=0.01),
        "fashion-mnist": _as_published("convnet", epochs=200, student_lr=0.01),
        "cifar10": _as_published(
            "wrn-28-10-kumano", epochs=200, student_lr=0.1, augment="crop-flip"
        ),
    },
}
# Grey images take a GPU only seconds by the `cpu` recipe, and minutes by the paper's.
# On validation photographs an ordinary teacher taught best, and only under the authors' attack.
RECIPE_TABLE["gpu"] = RECIPE_TABLE["cpu"] | {
    "cifar10": Recipe(
        "resnet-20",
        Training(30, 0.2, batch_size=256, augment="crop-flip"),
        Training(30, 0.1, batch_size=256, augment="crop-flip"),
        steps=100,
        method="kumano",
        always_mixed=True,
        student_arch="resnet-20-whitened",
    )
}


@dataclass(frozen=True)
class Plan:
    """A run with nothing left open."""

    arch: str  #: the teacher's network. Yours are named ``own:NAME``, or ``given:NAME`` if trained
    student_arch: str  #: the students' network
    teacher: Training | None  #: ``None`` for a teacher that came trained
    student: Training  #: how the students are trained
    attack: Attack  #: how the training images are perturbed
    #: what float32 matrices and convolutions are computed in: ``"ieee"``, or on a GPU ``"tf32"``
    fp32_precision: dict[str, str] | None = None
    device: str | None = None  #: as torch names it. Earlier releases did not record it


def family(dataset: str, channels: int) -> str:
    """Whose values apply: other grey images take MNIST's, and colour images CIFAR-10's."""
    if dataset in BUDGETS:
        return dataset
    return "mnist" if channels == 1 else "cifar10"


def published_accuracy(
    dataset: str, norm: str = "l2", eps: float | None = None
) -> dict[str, float]:
    """Return what was published for this data set, and for this budget if ``eps`` is given."""
    if dataset == "mnist-5k":
        dataset = "mnist"
    if dataset not in PUBLISHED:
        return {}
    networks = ("clean", "R", "D") if eps in (None, BUDGETS[dataset][norm]) else ("clean",)
    return dict(zip(networks, PUBLISHED[dataset][norm], strict=False))


def make_plan(
    settings: Settings,
    dataset: str,
    shape: tuple[int, ...],
    own: str | None = None,
    given: str | None = None,
) -> Plan:
    """Fill in what ``settings`` leave open, for training images of ``shape`` (N, C, H, W).

    ``own`` names the user's factory, and ``given`` their trained teacher. Only a named ``dataset``
    is shifted or mirrored unasked, since either may change the class of other images.
    """
    like = family(dataset, shape[1])
    norm = settings.norm
    recipe = RECIPE_TABLE[settings.recipe][like]
    if recipe.method == "kumano" and norm == "l0":
        recipe = replace(recipe, student=recipe.teacher)  # the authors keep the teacher's rate here
    chosen = own or settings.arch
    arch = chosen or recipe.arch
    student_arch = settings.student_arch or chosen or recipe.student_arch or recipe.arch
    device = check_device(settings.device)
    half = _half_precision(recipe, device)
    # A network of the user's own may need its precision, so that is lowered only on request.
    precision = half if half and arch in NETWORKS else "float32"
    eps = BUDGETS[like][norm] if settings.eps is None else settings.eps
    attack = _attack(settings, recipe, eps, None if given else precision)

    def training(role: str, network: str) -> Training:
        usual = _training(recipe, role, network, dataset=dataset, shape=shape, half=half)
        quiet = replace(usual, noise=min(usual.noise, _most_noise(attack, shape[1:])))
        return _changed(quiet, settings.given(Training, f"{role}_"))

    return Plan(
        arch=given or arch,
        student_arch=student_arch,
        teacher=None if given else training("teacher", arch),
        student=training("student", student_arch),
        attack=attack,
        fp32_precision=fp32_precision(device),
        device=str(device),
    )


def _training(
    recipe: Recipe, role: str, network: str, *, dataset: str, shape: Shape, half: str | None
) -> Training:
    """The recipe's training for the teacher or the students, suited to their network and data."""
    count, channels, height, width = shape
    is_patchnet = network in PATCHNETS
    # The rates that were tuned for a patchnet suit no other network.
    rates = _QUICK if recipe.arch in PATCHNETS and not is_patchnet else recipe
    usual = getattr(rates, role)
    enough = min(math.ceil(rates.fewest_pixels / (count * height * width)), MOST_EPOCHS)
    gains_by_half = is_patchnet and family(dataset, channels) == "cifar10"  # grey ones do not
    mixed = gains_by_half or (recipe.always_mixed and network in NETWORKS)
    return replace(
        usual,
        epochs=max(usual.epochs, enough),
        augment=usual.augment if dataset in DATASETS else "none",
        autocast=half if half and mixed else usual.autocast,
    )


def _most_noise(attack: Attack, shape: Shape) -> float:
    if attack.norm == "l2":  # whose budget is spread over all values
        return MOST_NOISE * (attack.eps / math.sqrt(math.prod(shape)))
    return MOST_NOISE * attack.eps


def _changed(training: Training, changes: dict[str, Any]) -> Training:
    if changes.get("optimiser") not in (None, training.optimiser):
        training = replace(training, lr=None, weight_decay=None)  # which suit no other optimiser
    return replace(training, **changes)


def _attack(settings: Settings, recipe: Recipe, eps: float, precision: str | None) -> Attack:
    norm = settings.norm
    method = settings.attack_method or recipe.method
    usual = Attack(eps, norm, recipe.steps, precision=precision, method=method)
    if method != "kumano":  # which always starts at the image
        usual = replace(usual, random_start=settings.copies > 1)
    elif eps:
        usual = replace(usual, step_size=usual_step(eps, norm))
    if method == "kumano" and norm == "l0":  # it frees one coordinate at each step
        usual = replace(usual, steps=max(int(eps), 1))
    return replace(usual, **settings.given(Attack, "attack_"))


def _half_precision(recipe: Recipe, device: torch.device) -> str | None:
    """The 16-bit format for mixed precision, if the device has a fast one that suits the recipe."""
    if recipe.always_mixed and device.type == "cuda":
        return "float16"  # as the authors use. Few CPUs have it
    return "bfloat16" if has_fast_bf16(device) else None
