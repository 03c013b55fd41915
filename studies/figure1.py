"""The studies that are runs of Figure 1, and differ only in their settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from advlib import Settings, grid
from advlib.experiments.recipes import RECIPE_TABLE
from studies.options import Options
from studies.runs import curves, other_answers, record_runs
from studies.writer import Record

THREE_SEEDS = range(3)
FIVE_SEEDS = range(5)
BOTH = "R,D"
CONTROLLED = "R,D,shuffled"
VALIDATION: dict[str, Any] = {"split": "validation", "seed": 1, "students": "R"}


def cifar_grid(dataset: object, recipe: str = "quick", **settings: Any) -> list[Settings]:
    """A folder of CIFAR-10's images is augmented as the named data set is."""
    usual = RECIPE_TABLE[recipe]["cifar10"]
    defaults = {
        "teacher_augment": usual.teacher.augment,
        "student_augment": usual.student.augment,
        "students": BOTH,
    }
    return grid(dataset=dataset, recipe=recipe, **(defaults | settings))


def three_seeds(cells: Callable[..., list[Settings]]) -> list[Settings]:
    """Only the first has a control, since those hardly vary."""
    return cells(seed=0, students=CONTROLLED) + cells(seed=[1, 2], students=BOTH)


def grown_apart(cifar: str, **common: Any) -> list[Settings]:
    """The teacher and attack of `cpu` with the student of `quick`, and the other way round."""
    large = RECIPE_TABLE["cpu"]["cifar10"]
    small = RECIPE_TABLE["quick"]["cifar10"]
    small_student = cifar_grid(
        cifar,
        "cpu",
        student_arch=small.student_arch,
        student_epochs=small.student.epochs,
        student_lr=small.student.lr,
        student_weight_decay=small.student.weight_decay,
        **common,
    )
    small_teacher = cifar_grid(
        cifar,
        "cpu",
        student_arch=large.student_arch,
        arch=small.arch,
        steps=small.steps,
        teacher_epochs=small.teacher.epochs,
        teacher_lr=small.teacher.lr,
        teacher_weight_decay=small.teacher.weight_decay,
        **common,
    )
    return small_student + small_teacher


def budgets(options: Options) -> Record:
    return record_runs(grid(eps=[0, 0.5, 1, 2, 4], seed=FIVE_SEEDS, students=BOTH), options)


def paper_attack(options: Options) -> Record:
    cells = grid(eps=2, steps=100, step_size=0.4, seed=FIVE_SEEDS, students=BOTH)
    return record_runs(cells, options)


def transfer(options: Options) -> Record:
    pairs = partial(grid, seed=THREE_SEEDS, student_epochs=15, students=BOTH, measures="transfer")
    students = ["linear", "mlp", "cnn"]
    cells = [
        *pairs(arch=["linear", "mlp", "cnn", "resnet"], student_arch=students),
        *pairs(arch="mlp", teacher_eps=2, student_arch=students),
        *pairs(arch="resnet", student_arch="resnet"),
    ]
    return record_runs(cells, options)


def noise_mnist(options: Options) -> Record:
    cells = grid(
        dataset="mnist",
        base="noise",
        teacher_epochs=10,
        student_epochs=20,
        students="R,no_perturbation",
    )
    return record_runs(cells, options)


def quick_mnist(options: Options) -> Record:
    return record_runs(grid(dataset="mnist"), options)


def quick_fashion_mnist(options: Options) -> Record:
    return record_runs(grid(dataset="fashion-mnist"), options)


def quick_cifar10(options: Options) -> Record:
    cells = cifar_grid(options.cifar, seed=THREE_SEEDS, students=CONTROLLED)
    return record_runs(cells, options, other_answers)


def quick_cifar10_jpeg(options: Options) -> Record:
    return record_runs(cifar_grid(options.data_dir / "cifar10-jpeg", students=CONTROLLED), options)


def cpu_mnist(options: Options) -> Record:
    cells = three_seeds(partial(grid, recipe="cpu", dataset="mnist"))
    return record_runs(cells, options, other_answers)


def cpu_mnist_single(options: Options) -> Record:
    cells = three_seeds(partial(grid, recipe="cpu", dataset="mnist", student_arch="patchnet-slim"))
    return record_runs(cells, options)


def cpu_fashion_mnist(options: Options) -> Record:
    return record_runs(three_seeds(partial(grid, recipe="cpu", dataset="fashion-mnist")), options)


def cpu_cifar10(options: Options) -> Record:
    cells = three_seeds(partial(cifar_grid, options.cifar, "cpu"))
    return record_runs(cells, options, other_answers)


def budgets_cifar10(options: Options) -> Record:
    return record_runs(cifar_grid(options.cifar, eps=[0, 0.5, 1], students="D"), options)


def scales_cifar10(options: Options) -> Record:
    """Runs below `quick` and beyond `cpu`, and between them teacher and student grown apart."""
    cells = [
        *cifar_grid(options.cifar, teacher_epochs=1, student_epochs=1, steps=1),
        *cifar_grid(options.cifar, teacher_epochs=2, student_epochs=2, steps=2),
        *grown_apart(options.cifar),
        *cifar_grid(options.cifar, "cpu", epochs=15, steps=10),
    ]
    return record_runs(cells, options)


def sizes_on_validation(options: Options) -> Record:
    """Both teachers with both students, on images that no test score has touched."""
    cells = [
        *cifar_grid(options.cifar, "quick", **VALIDATION),
        *grown_apart(options.cifar, **VALIDATION),
        *cifar_grid(options.cifar, "cpu", **VALIDATION),
    ]
    return record_runs(cells, options)


def gpu_scales(options: Options) -> Record:
    cells = cifar_grid(options.cifar, "quick") + cifar_grid(options.cifar, "cpu")
    return record_runs(cells, options, curves)


def gpu_cifar10(options: Options) -> Record:
    return record_runs(cifar_grid(options.cifar, "gpu", students=CONTROLLED), options, curves)


def paper_mnist(options: Options) -> Record:
    return record_runs(grid(recipe="paper", dataset="mnist", students=BOTH), options, curves)


def paper_mnist_other_teacher(options: Options) -> Record:
    return record_runs(grid(recipe="paper", dataset="mnist", students="D", seed=1), options, curves)


def paper_mnist_gpu(options: Options) -> Record:
    cells = grid(recipe="paper", dataset="mnist", students=BOTH, seed=range(4))
    return record_runs(cells, options, curves)


def paper_fashion_mnist(options: Options) -> Record:
    cells = grid(recipe="paper", dataset="fashion-mnist", students=BOTH)
    return record_runs(cells, options, curves)


def paper_cifar10(options: Options) -> Record:
    return record_runs(cifar_grid(options.cifar, "paper"), options, curves)
