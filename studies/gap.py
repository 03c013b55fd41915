"""Is the gap on CIFAR-10 one of method or of size? Train students, and follow them on validation.

Each of ``CASES`` is a row of the record gap-cifar10, and ``LONG`` is the row of long-cifar10.
"""

import argparse
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import nn

import advlib
from advlib import Attack, Training, Workspace
from advlib.data import ImageData
from advlib.experiments.recipes import BUDGETS, RECIPE_TABLE
from advlib.hardware import check_device
from studies.options import BadOption, Options, local_path
from studies.public_resnet import public_resnet20
from studies.runs import answer_shares
from studies.writer import Record

EPS = BUDGETS["cifar10"]["l2"]


@dataclass(frozen=True)
class Case:
    teacher: str = "public"  # the public ResNet-20, `cpu`'s teacher, or a network to train
    teacher_epochs: int = 30
    method: str = "kumano"
    steps: int = 100
    targets: str = "R"
    student: str = "resnet-20-whitened"
    epochs: int = 30
    schedule: str = "one-cycle"
    optimiser: str = "sgd"
    lr: float = 0.1
    weight_decay: float = 5e-4
    batch_size: int = 256
    augment: str = "crop-flip"
    seed: int = 1


CASES = [
    Case(teacher="resnet-20"),
    Case(teacher="resnet-20", method="pgd", steps=20),
    Case(teacher="cpu"),
    Case(teacher="cpu", method="pgd", steps=20),
    Case(),
    Case(augment="none"),
    Case(method="pgd", steps=20),
    Case(method="pgd", steps=20, student="resnet-20"),
]
# The paper's student in all but its size: no whitening, and the authors' training.
LONG = Case(student="resnet-20", epochs=200, schedule="plateau", batch_size=128)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--resnet20",
        type=local_path,
        metavar="FILE",
        help="the public teacher, resnet20-12fca82f.th of akamaster/pytorch_resnet_cifar10",
    )
    parser.add_argument(
        "--autocast",
        choices=["float16", "bfloat16", "none"],
        default="float16",
        help="none or bfloat16 suits a CPU",
    )


def students(options: Options, *, resnet20: Path | None, autocast: str) -> Record:
    return record_cases(CASES, options, resnet20, autocast)


def long_student(options: Options, *, resnet20: Path | None, autocast: str) -> Record:
    return record_cases([LONG], options, resnet20, autocast)


def record_cases(
    cases: list[Case], options: Options, resnet20: Path | None, autocast: str
) -> Record:
    if resnet20 is None or not resnet20.is_file():
        raise BadOption(f"--resnet20 must name the file of the public teacher; got {resnet20}")
    public = public_resnet20(resnet20)
    device = check_device(options.device)
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    data = options.load(options.cifar, split="validation", trial_samples=20)
    rows = []
    for case in cases:
        if options.trial:
            case = replace(case, teacher_epochs=1, steps=1, epochs=1)
        if case.teacher == "public":
            teacher = public
        else:
            teacher = train_teacher(case, data, options.workspace, autocast)
        rows.append(teach(case, teacher, data, options.workspace, autocast) | {"gpu": gpu})
    return {"autocast": autocast, "train": len(data.y_train), "runs": rows}


def train_teacher(case: Case, data: ImageData, workspace: Workspace, autocast: str) -> nn.Module:
    if case.teacher == "cpu":
        recipe = RECIPE_TABLE["cpu"]["cifar10"]
        arch = recipe.arch
        training = recipe.teacher
    else:
        arch = case.teacher
        training = Training(case.teacher_epochs, 0.2, batch_size=256, augment="crop-flip")
    teacher = advlib.fit(
        arch,
        data.x_train,
        data.y_train,
        replace(training, autocast=autocast),
        seed=2 * case.seed,
        workspace=workspace,
    )
    return teacher.model


def teach(
    case: Case, teacher: nn.Module, data: ImageData, workspace: Workspace, autocast: str
) -> Record:
    targets = advlib.draw_targets(case.targets, data.y_train, 10, case.seed)
    precision = "float32" if autocast == "none" else autocast
    attack = Attack(EPS, steps=case.steps, method=case.method, precision=precision)
    perturbed = advlib.perturb(teacher, data.x_train, targets, attack, workspace=workspace)
    training = Training(
        epochs=case.epochs,
        schedule=case.schedule,
        optimiser=case.optimiser,
        lr=case.lr,
        weight_decay=case.weight_decay,
        batch_size=case.batch_size,
        augment=case.augment,
        autocast=autocast,
    )
    student = advlib.fit(
        case.student,
        perturbed.images,
        targets,
        training,
        seed=2 * case.seed + 1,
        watch=(data.x_test, data.y_test),
        workspace=workspace,
    )
    return {
        "case": asdict(case),
        "teacher": advlib.measure(teacher, data.x_test, data.y_test).accuracy,
        "fooled": round(float(perturbed.success.float().mean()), 4),
        "next": round(answer_shares(student.predictions, data)["next"], 4),
        "losses": [round(loss, 4) for loss in student.losses],
        "accuracies": student.test_accuracies,
    }
