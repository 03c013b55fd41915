"""The students and their controls: what each is called, and what it is trained on."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advlib import checks
from advlib.seeds import generator


@dataclass(frozen=True)
class Student:
    """A student has targets of its own. A control takes the first student's, with other images."""

    label: str
    shifts: Callable[[int], range] | None = None  # from the number of classes: target minus class
    images: Callable[[Tensor, Tensor, int], Tensor] = lambda originals, perturbed, seed: perturbed


def _shuffled(originals: Tensor, perturbed: Tensor, seed: int) -> Tensor:
    order = torch.randperm(len(originals), generator=generator(seed, "shuffle"))
    return (perturbed - originals)[order].add_(originals).clamp_(0, 1)


STUDENTS = {
    "R": Student("student R", shifts=lambda classes: range(1, classes)),
    "D": Student("student D", shifts=lambda classes: range(1, 2)),
    "U": Student("student U", shifts=range),
    "no_perturbation": Student("control: no perturbation", images=lambda originals, *_: originals),
    "shuffled": Student("control: shuffled", images=_shuffled),
}
CONTROLS = tuple(name for name, student in STUDENTS.items() if not student.shifts)
TARGETS = tuple(name for name in STUDENTS if name not in CONTROLS)
LABELS = {"clean": "teacher (clean data)"} | {name: s.label for name, s in STUDENTS.items()}


def usual_students(classes: int) -> tuple[str, ...]:
    """With two classes R and D are the same flipped labels, and only U is informative."""
    return ("U", "R", *CONTROLS) if classes == 2 else ("R", "D", *CONTROLS)


def draw_targets(scheme: str, labels: Tensor, classes: int, seed: int = 0) -> Tensor:
    """``"R"``: any other class. ``"D"``: the next class. ``"U"``: any class, even the true one."""
    rule = STUDENTS[checks.choice("scheme", scheme, TARGETS)].shifts
    assert rule
    labels, shifts = torch.as_tensor(labels), rule(classes)
    drawn = torch.randint(
        shifts.start, shifts.stop, labels.shape, generator=generator(seed, scheme)
    )
    return (labels + drawn.to(labels.device)) % classes
