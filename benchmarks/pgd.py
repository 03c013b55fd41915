"""Time advlib.pgd beside torchattacks, Foolbox and ART at equal strength. Use a quiet machine."""

import argparse
import json
import shlex
import sys
import time
from functools import partial
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from pgd_contenders import PEERS, Attack, contenders
from pgd_profile import compile_trial, share_outside, working_megabytes
from pgd_victims import CASES, Victim, victim
from timing import in_turns, now, seconds

from advlib import hardware
from advlib.records import provenance

EQUAL_STEPS = (5, 10, 20)
SEARCHED_STEPS = (3, 5, 7, 10, 14, 20, 30, 50, 100)
PAPER_STEPS = 100


def judged(
    attack: partial[torch.Tensor], case: Victim, norm: str, eps: float, steps: int
) -> dict[str, Any]:
    """Run an attack once, and score its output on the float32 network, the same way for all."""
    started = now()
    found = attack(steps=steps).float()
    spent = now() - started
    size = (found - case.images).flatten(1).norm(2 if norm == "l2" else torch.inf, dim=1).max()
    with torch.no_grad():
        logits = case.model(found)
    return {
        "steps": steps,
        "seconds": round(spent, 5),
        "loss": round(float(F.cross_entropy(logits, case.targets)), 5),
        "success": round(float((logits.argmax(dim=1) == case.targets).float().mean()), 4),
        "feasible": bool(size <= eps * (1 + 1e-4) and found.min() >= 0 and found.max() <= 1),
    }


def best_batch(attack: Attack, case: Victim, eps: float) -> int:
    count = len(case.images)
    sizes = sorted({count, max(count // 2, 2), max(count // 4, 2)})
    run = partial(attack, case.images, case.targets, "l2", eps, 2)
    run(count)  # warm-up, and the library's import
    return (
        sizes[0]
        if len(sizes) == 1
        else min(sizes, key=lambda size: min(seconds(partial(run, size)) for _ in range(2)))
    )


def compare(
    attacks: dict[str, partial[torch.Tensor]], case: Victim, norm: str, eps: float, repeats: int
) -> dict[str, Any]:
    trained = case.about["accuracy"] is not None
    steps = 10 if trained else 4
    timed = in_turns({name: partial(a, steps=steps) for name, a in attacks.items()}, repeats)
    outcome: dict[str, Any] = {"eps": eps, "timed_steps": steps, "seconds": timed}
    outcome["share_outside"] = share_outside(
        case.model, case.images, case.targets, norm, eps, steps
    )
    if not trained:
        return outcome

    score = {name: partial(judged, a, case, norm, eps) for name, a in attacks.items()}
    plain_peers = [name for name in attacks if name.endswith(" PGD")]
    libraries = [name for name in plain_peers if not name.startswith("textbook")] or plain_peers
    fastest = min(libraries, key=lambda name: timed[name]["median"])
    curves = {name: [score[name](k) for k in EQUAL_STEPS] for name in attacks if name in PEERS}
    goal = score[fastest](PAPER_STEPS)
    curves[fastest].append(goal)
    matched = {}
    for name in (name for name in attacks if name not in PEERS):
        curves[name] = []
        for k in SEARCHED_STEPS:
            curves[name].append(point := score[name](k))
            if point["loss"] <= goal["loss"] and point["success"] >= goal["success"]:
                matched.setdefault(name, k)
            if name in matched and k >= max(EQUAL_STEPS):
                break
    race = {
        name: partial(attacks[name], steps=k)
        for name, k in (matched | {fastest: PAPER_STEPS}).items()
    }
    return outcome | {
        "fastest_peer": fastest,
        "curves": curves,
        "steps_to_match": matched,
        "seconds_to_match": in_turns(race, 3),
    }


def measure(
    arch: str, case: Victim, device: torch.device, options: argparse.Namespace
) -> dict[str, Any]:
    budgets, attacks = CASES[arch].budgets, contenders(case.model, device)
    batches = {name: best_batch(attack, case, budgets["l2"]) for name, attack in attacks.items()}
    record = case.about | {"images": len(case.images), "batch_sizes": batches}
    for norm, eps in budgets.items():
        bound = {
            name: partial(attack, case.images, case.targets, norm, eps, batch=batches[name])
            for name, attack in attacks.items()
        }
        record[norm] = compare(bound, case, norm, eps, options.repeats)
        print(
            arch,
            norm,
            json.dumps({k: v for k, v in record[norm].items() if k != "curves"}),
            flush=True,
        )
    if arch == "cnn":
        record["working_megabytes"] = {
            f"{count} images, {steps} steps": working_megabytes(
                case.model, case.images[:count], case.targets[:count], steps
            )
            for count, steps in ((64, 10), (64, 100), (256, 10))
        }
    if arch in options.compile:
        record["compile"] = compile_trial(
            case.model, case.images, case.targets, budgets["l2"], options.repeats
        )
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--networks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--compile", nargs="*", choices=CASES, default=[], help="try torch.compile")
    parser.add_argument("--cifar", default="cifar10", help="or the path of an image folder")
    parser.add_argument("--data-dir", default="data")
    parser.add_argument("--victims", type=Path, default=Path("runs/victims"))
    parser.add_argument("--train-only", action="store_true", help="only fill the victims' folder")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/pgd-benchmark.json"))
    options, started = parser.parse_args(), time.perf_counter()
    device = hardware.check_device(options.device)
    cases = {
        arch: victim(arch, options.cifar, options.data_dir, options.victims, device)
        for arch in options.networks
    }
    if options.train_only:
        return

    networks = {arch: measure(arch, case, device, options) for arch, case in cases.items()}
    installed = packages_distributions()
    libraries = dict.fromkeys(library for library, _ in PEERS.values() if library in installed)
    record = provenance(shlex.join(["python", *sys.argv]), started) | {
        "machine": hardware.describe(device),
        "versions": {library: version(installed[library][0]) for library in libraries},
        "networks": networks,
    }
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(record, separators=(",", ":")) + "\n")
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
