"""Hold the recipe `paper` against Kumano et al.'s program, from the same weights and batches.

Give it a clone of https://github.com/s-kumano/learning-from-adversarial-perturbations, whose code
it runs. It fails unless the settings are equal and the computations agree to rounding. Those are
made in float64, where a slip cannot pass for rounding.
"""

import argparse
import copy
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from authors_code import NORMS, AuthorsCode, TheirTraining
from torch import Tensor, nn

import advlib
from advlib.experiments.recipes import Plan, make_plan
from advlib.nets import NETWORKS
from advlib.records import provenance
from advlib.training import Training, augmented, learning_rates

SHAPES = {"mnist": (1, 28, 28), "fashion-mnist": (1, 28, 28), "cifar10": (3, 32, 32)}
# float64 rounds at 1e-16, and each step may enlarge an error.
TOLERANCE = 1e-8
TRAINING_STEPS = 3
BATCH = 4
# What `paper` does otherwise on purpose. The manual gives the reasons.
KNOWN = {"cifar10 linf R: lr"}


def plan(dataset: str, norm: str = "l2") -> Plan:
    settings = advlib.Settings(recipe="paper", norm=norm, device="cpu")
    return make_plan(settings, dataset, (50_000, *SHAPES[dataset]))


def gap(ours: Tensor, theirs: Tensor) -> float:
    """The largest difference, as a share of their largest value."""
    return float((ours - theirs).detach().abs().max() / theirs.detach().abs().max())


def unlike_settings(code: AuthorsCode) -> Iterator[tuple[str, Any, Any]]:
    """Yield each setting of each network and attack of Figure 1 that is not as in their scripts."""
    for dataset, norm in product(SHAPES, NORMS):
        ours = plan(dataset, norm)
        theirs = code.attack_settings(dataset, norm)
        attack = code.attack(nn.Identity(), dataset, norm)
        pairs = {
            "attack: steps": (ours.attack.steps, attack.steps),
            "attack: step": (ours.attack.step_size, attack.step_size),
            "attack: eps": (ours.attack.eps, theirs["eps"] or theirs["steps"]),
        }
        for role, training in {
            "teacher": ours.teacher,
            "R": ours.student,
            "D": ours.student,
        }.items():
            assert training
            found = code.training(dataset, norm, role)
            pairs |= {
                f"{role}: epochs": (training.epochs, found.epochs),
                f"{role}: lr": (training.lr, found.optimiser_options["lr"]),
                f"{role}: decay": (training.weight_decay, found.optimiser_options["weight_decay"]),
                f"{role}: batch": (training.batch_size, found.batch_size),
                f"{role}: crops": (training.augment == "crop-flip", bool(found.augmentation)),
            }
        for name, (our_value, their_value) in pairs.items():
            if abs(our_value - their_value) > 1e-12:
                yield f"{dataset} {norm} {name}", our_value, their_value


def twin(arch: str, shape: tuple[int, ...], theirs: nn.Module) -> nn.Module:
    """Our network, with their weights and their normalisation. Both list their layers alike."""
    ours = NETWORKS[arch](shape, 10).double()
    scale = ours[0]
    scale.mean.copy_(torch.tensor(theirs.mean, dtype=torch.float64).view_as(scale.mean))
    scale.std.copy_(torch.tensor(theirs.std, dtype=torch.float64).view_as(scale.std))
    for target, source in zip(weights(ours[1:]), weights(theirs), strict=True):
        assert target.shape == source.shape
        target.copy_(source)
    return ours


def weights(network: nn.Module) -> list[Tensor]:
    return list(network.state_dict().values())


def flat(network: nn.Module) -> Tensor:
    """The weights and batch norm's statistics, without its count of batches."""
    return torch.cat([t.flatten() for t in weights(network) if t.is_floating_point()])


def starts_gap(code: AuthorsCode, dataset: str) -> float:
    """From one seed, both programs must draw the same initial weights."""
    torch.manual_seed(0)
    ours = NETWORKS[plan(dataset).arch](SHAPES[dataset], 10)
    torch.manual_seed(0)
    return gap(flat(ours[1:]), flat(code.training(dataset).network))


def training_gap(found: TheirTraining, ours: nn.Module, training: Training, x: Tensor) -> float:
    """Train ours, then theirs on the same batches and dropout, and compare the changes."""
    labels = torch.arange(len(x)) % 10
    batches = []

    def record(model: nn.Module, inputs: tuple[Tensor]) -> None:
        if model.training:
            places = torch.cdist(inputs[0].flatten(1), x.flatten(1)).argmin(dim=1)
            batches.append((inputs[0], labels[places], torch.get_rng_state()))

    # The hook also keeps torch's usual layout, in whose order dropout draws its mask.
    with ours.register_forward_pre_hook(record):
        short = replace(training, epochs=1, batch_size=BATCH, augment="none", autocast="none")
        place = advlib.Workspace(device="cpu")
        trained = advlib.fit(ours, x, labels, short, keep="all", workspace=place).model

    theirs = copy.deepcopy(found.network).train()
    start = flat(theirs)
    optimiser = found.optimiser(theirs.parameters(), **found.optimiser_options)
    for images, answers, random_state in batches[-TRAINING_STEPS:]:
        torch.set_rng_state(random_state)
        optimiser.zero_grad()
        F.cross_entropy(theirs(images), answers).backward()
        optimiser.step()
    return gap(flat(trained[1:]) - start, flat(theirs) - start)


def schedule_gap(found: TheirTraining, training: Training) -> float:
    """Follow both schedules along a noisy loss that levels off, and gains a hair now and then."""
    epochs = torch.arange(training.epochs)
    losses = (1 + 0.5**epochs + 0.01 * torch.rand(len(epochs)).round() - 1e-6 * epochs).tolist()
    optimiser = found.optimiser([torch.zeros(())], **found.optimiser_options)
    schedule = found.schedule(optimiser, **found.schedule_options)
    ratios = []
    for epoch, loss in enumerate(losses):
        (rate,) = learning_rates(training, losses[:epoch], 1)
        ratios.append(rate / optimiser.param_groups[0]["lr"])
        schedule.step(loss)
    assert optimiser.param_groups[0]["lr"] < training.lr / 50, "the rate must fall twice"
    return max(abs(ratio - 1) for ratio in ratios)


def augmentation_gap(found: TheirTraining, training: Training, image: Tensor) -> float:
    """The share of the crops and mirrors of one image that only one of the programs makes."""
    copies = image.repeat(3000, 1, 1, 1)  # enough to meet all 162
    ours = augmented(copies, training.augment, torch.Generator().manual_seed(0))
    theirs = torch.stack([found.augmentation(each) for each in copies])
    ours_seen, theirs_seen = ({each.numpy().tobytes() for each in made} for made in (ours, theirs))
    return len(ours_seen ^ theirs_seen) / len(theirs_seen)


def iterates_gap(their_attack: Any, attack: advlib.Attack, ours: nn.Module, x: Tensor) -> float:
    """Compare every iterate that reaches the networks, and the one that each attack keeps."""
    targets = torch.arange(len(x)) % 10
    our_iterates, their_iterates = [], []
    with (
        ours.register_forward_pre_hook(lambda _, x: our_iterates.append(x[0].detach())),
        their_attack.classifier.register_forward_pre_hook(
            lambda _, x: their_iterates.append(x[0].detach())
        ),
    ):
        our_iterates.append(attack.run(ours, x, targets, targeted=True))
        their_iterates.append(their_attack(x, targets))
    last = our_iterates[-len(their_iterates) :]  # before them, advlib tries the network
    return gap(torch.stack(last) - x, torch.stack(their_iterates) - x)


def compare(code: AuthorsCode, dataset: str, most_steps: int) -> dict[str, float]:
    planned = plan(dataset)
    assert planned.teacher
    gaps = {"initial weights": starts_gap(code, dataset)}
    found = code.training(dataset)
    theirs = found.network.double()
    x = torch.rand(TRAINING_STEPS * BATCH, *SHAPES[dataset], dtype=torch.float64)
    x = (1.4 * x - 0.2).clamp(0, 1)  # black and white pixels bring the box into play
    with torch.no_grad():
        theirs(x)  # moves batch norm's statistics off their defaults
    ours = twin(planned.arch, SHAPES[dataset], theirs)

    gaps["logits"] = gap(ours.eval()(x[:BATCH]), theirs.eval()(x[:BATCH]))
    gaps["training steps"] = training_gap(found, ours, planned.teacher, x)
    gaps["schedule"] = schedule_gap(found, planned.teacher)
    student = code.training(dataset, "l2", "R")
    if student.augmentation:
        gaps["crops and mirrors"] = augmentation_gap(student, planned.student, x[0])
    for norm in NORMS:
        their_attack = code.attack(theirs, dataset, norm)
        their_attack.steps = min(their_attack.steps, most_steps)
        attack = replace(plan(dataset, norm).attack, steps=their_attack.steps, precision=None)
        gaps[f"iterates in {norm}"] = iterates_gap(their_attack, attack, ours, x[:2])
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a clone of the authors' repository")
    parser.add_argument("--out", type=Path, default=Path("runs/authors-program.json"))
    options = parser.parse_args()
    started = time.perf_counter()
    if not (options.repository / "utils" / "attacks.py").is_file():
        parser.error(f"{options.repository} is no clone of the authors' repository")
    code = AuthorsCode(options.repository)

    unlike = {name: {"ours": a, "theirs": b} for name, a, b in unlike_settings(code)}
    # Eight steps reach the edge of the budget. More are slow on the wide network.
    gaps = {"mnist": compare(code, "mnist", 100), "cifar10": compare(code, "cifar10", 8)}
    found = {"their_commit": code.commit, "tolerance": TOLERANCE, "unlike": unlike, "gaps": gaps}
    print(json.dumps(found, indent=1))
    made = provenance("python benchmarks/authors_program.py authors", started)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(made | found) + "\n")
    agree = all(size <= TOLERANCE for sizes in gaps.values() for size in sizes.values())
    if not agree or set(unlike) != KNOWN:
        sys.exit("The recipe differs from the authors' program in more than the manual lists.")


if __name__ == "__main__":
    main()
