"""Every record of the book: what it is, and what makes it."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name

from studies.writer import BOOK_RESULTS, Record


@dataclass(frozen=True)
class Study:
    """A study is imported only when asked for, since a machine may lack what the others need."""

    function: str  # as module:function, within this package
    summary: str

    def load(self) -> Callable[..., Record]:
        return resolve_name(f"studies.{self.function}")

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        module = import_module(self.load().__module__)
        if hasattr(module, "add_options"):
            module.add_options(parser)


STUDIES = {
    "budgets": Study("figure1:budgets", "Figure 1 on the digit sample, at five budgets"),
    "paper-attack": Study(
        "figure1:paper_attack", "The same with the paper's 100 steps of one size"
    ),
    "transfer": Study("figure1:transfer", "Every kind of teacher with every kind of student"),
    "noise-mnist": Study(
        "figure1:noise_mnist", "A student of perturbed noise, with a teacher of MNIST"
    ),
    "quick-mnist": Study("figure1:quick_mnist", "Figure 1 on MNIST, by the recipe quick"),
    "quick-fashion-mnist": Study(
        "figure1:quick_fashion_mnist", "Fashion-MNIST, by the recipe quick"
    ),
    "quick-cifar10": Study("figure1:quick_cifar10", "CIFAR-10, by the recipe quick"),
    "quick-cifar10-jpeg": Study(
        "figure1:quick_cifar10_jpeg", "The same on a JPEG copy, in DATA_DIR/cifar10-jpeg"
    ),
    "cpu-mnist": Study("figure1:cpu_mnist", "MNIST, by the recipe cpu"),
    "cpu-mnist-single": Study(
        "figure1:cpu_mnist_single", "The same with one network in place of a pair"
    ),
    "cpu-fashion-mnist": Study("figure1:cpu_fashion_mnist", "Fashion-MNIST, by the recipe cpu"),
    "cpu-cifar10": Study("figure1:cpu_cifar10", "CIFAR-10, by the recipe cpu"),
    "budgets-cifar10": Study("figure1:budgets_cifar10", "Student D of CIFAR-10, at three budgets"),
    "scales-cifar10": Study(
        "figure1:scales_cifar10", "CIFAR-10 with less and with more arithmetic"
    ),
    "sizes-cifar10-validation": Study(
        "figure1:sizes_on_validation", "Small and large teachers and students, on validation"
    ),
    "gpu-scales": Study(
        "figure1:gpu_scales", "CIFAR-10 by the recipes quick and cpu, to time a GPU"
    ),
    "gpu-cifar10": Study("figure1:gpu_cifar10", "CIFAR-10, by the recipe gpu"),
    "paper-mnist": Study("figure1:paper_mnist", "MNIST, by the paper's recipe"),
    "paper-mnist-gpu": Study("figure1:paper_mnist_gpu", "The same from four seeds, on a GPU"),
    "paper-mnist-seeds": Study(
        "paper_students:other_seeds", "The CPU's student R, from two other seeds"
    ),
    "paper-mnist-late-fall": Study(
        "paper_students:late_fall", "The CPU's student D, with a rate that falls late"
    ),
    "paper-mnist-d-student": Study(
        "paper_students:other_student_d", "The CPU's student D, from another seed"
    ),
    "paper-mnist-d-teacher": Study(
        "figure1:paper_mnist_other_teacher", "That student again, with another teacher"
    ),
    "paper-fashion-mnist": Study(
        "figure1:paper_fashion_mnist", "Fashion-MNIST, by the paper's recipe"
    ),
    "paper-cifar10": Study("figure1:paper_cifar10", "CIFAR-10, by the paper's recipe"),
    "gap-cifar10": Study("gap:students", "Teachers, attacks and students of CIFAR-10"),
    "long-cifar10": Study("gap:long_student", "A plain ResNet-20, trained as the paper's student"),
    "norm-attacks": Study(
        "norm_attacks:compare", "Attacks in three norms, by our steps and the authors'"
    ),
    "photographs": Study(
        "photographs:variations", "The default run on CIFAR-10, changed one thing at a time"
    ),
    "robust-features": Study(
        "leakage:robust_features", "Whether CIFAR-10's students learn robust features"
    ),
    "linear-leakage": Study("leakage:linear_leakage", "Why a linear test finds so little leakage"),
    "law-gaussian": Study("student_law:gaussian", "The linear student's law, on Gaussian classes"),
    "law-images": Study("student_law:images", "The same on pairs of digits and of photographs"),
    "noise-sweeps": Study("noise_sweeps:sweeps", "The authors' four sweeps on perturbed noise"),
    "wide-networks": Study(
        "wide_networks:two_layers", "Wide teachers and students, predicted and trained"
    ),
    "wide-linear": Study("wide_networks:linear", "The same prediction with a linear kernel"),
    "robust-limit": Study(
        "robust_limit:compare", "The limit of robust training, beside training itself"
    ),
    "forecast": Study("forecast:judge", "Forecasts from pilots of real features, beside training"),
}
# A chapter or a benchmark writes each of these, by the command that the record holds.
OTHER_RECORDS = {
    "digit-pairs": "The latent model's risks, on every pair of digits",
    "authors-program": "The recipe paper beside the authors' code",
    "loading-benchmark": "The time and memory to read images, beside torchvision",
    "pgd-benchmark": "pgd beside other libraries",
    "step-benchmark": "A step of pgd beside the textbook's",
    "risks-benchmark": "The risks of published networks, beside other attacks",
    "risks-benchmark-new": "The same, on networks that advlib was not tuned on",
}
GPU_RECORDS = {
    "gpu-jobs": "How each job on the GPU ended",
    "pgd-benchmark-gpu": "pgd beside other libraries, on a GPU",
}


def listing() -> str:
    lines = ["python -m studies NAME makes book/results/NAME.json. Add --help for its options."]
    lines += [_line(name, study.summary) for name, study in STUDIES.items()]
    lines += ["", "Each of these is made by the command below it."]
    for name, summary in OTHER_RECORDS.items():
        record = json.loads((BOOK_RESULTS / f"{name}.json").read_bytes())
        lines += [_line(name, summary), f"      {record['command']}"]
    lines += ["", "These are made by `make gpu`."]
    lines += [_line(name, summary) for name, summary in GPU_RECORDS.items()]
    return "\n".join(lines)


def _line(name: str, summary: str) -> str:
    return f"  {name:<26}{summary}"
