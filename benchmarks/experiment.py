"""Time the training loop beside a textbook one, and see how a run grows with its data."""

import argparse
import json
import resource
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import in_turns, seconds
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from advlib import Settings, hardware, run_experiment
from advlib.experiments.flags import repeatable
from advlib.nets import NETWORKS
from advlib.records import provenance
from advlib.training import Training, train

DIGIT, PHOTOGRAPH = (1, 28, 28), (3, 32, 32)
# The images of a timed epoch, and the augmentation that advlib's loop alone also does.
CASES = {
    "mlp": (8192, DIGIT, "none"),
    "cnn": (4096, DIGIT, "none"),
    "resnet": (2048, DIGIT, "none"),
    "convnet": (256, DIGIT, "none"),
    "patchnet": (2048, PHOTOGRAPH, "shift-flip"),
    "patchnet-deep": (1024, PHOTOGRAPH, "shift-flip"),
}
GPU_IMAGES, REPEATS = 8192, 5


def textbook_epoch(model: nn.Module, x: Tensor, y: Tensor) -> None:
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    for images, labels in DataLoader(TensorDataset(x, y), batch_size=128, shuffle=True):
        optimiser.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimiser.step()


def passes_alone(model: nn.Module, x: Tensor, y: Tensor) -> None:
    """Forward and backward passes, with no gathering of batches and no update."""
    for images, labels in zip(x.split(128), y.split(128), strict=True):
        model.zero_grad()
        F.cross_entropy(model(images), labels).backward()


@repeatable()
def training_loops(arch: str, device: torch.device) -> dict[str, dict[str, float]]:
    _, shape, augment = CASES[arch]
    count = epoch_size(arch, device)
    x, y = torch.rand(count, *shape, device=device), torch.arange(count, device=device) % 10

    def fresh() -> nn.Module:
        return NETWORKS[arch](shape, 10).to(device)

    def advlib_epoch(replay: bool = True, autocast: str = "none") -> Callable[[], object]:
        training = Training(1 + REPEATS, 0.01, augment=augment, autocast=autocast)
        model = hardware.channels_last(fresh())
        return partial(next, train(model, x, y, training, seed=0, replay=replay))

    jobs = {
        "textbook": partial(textbook_epoch, fresh(), x, y),
        "advlib": advlib_epoch(),
        "passes alone": partial(passes_alone, hardware.channels_last(fresh()), x, y),
    }
    if x.is_cuda:
        jobs["advlib, no graph"] = advlib_epoch(replay=False)
    if hardware.has_fast_bf16(device):
        jobs["advlib, bfloat16"] = advlib_epoch(autocast="bfloat16")
    in_turns(jobs, 1)  # warm-up
    return in_turns(jobs, REPEATS)


def epoch_size(arch: str, device: torch.device) -> int:
    return GPU_IMAGES if device.type == "cuda" else CASES[arch][0]


def run_cost(count: int) -> dict[str, float]:
    """Time a shortened run on ``count`` images, and find its process's peak memory (on Linux)."""

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    def run(images: int) -> None:
        data = torch.rand(images, 1, 28, 28), torch.arange(images) % 10
        with tempfile.TemporaryDirectory() as run_dir:
            settings = Settings(epochs=2, steps=2, lr=0.01, run_dir=run_dir, device="cpu")
            run_experiment(settings, data=data)

    run(100)  # loads every library
    idle = peak()
    spent = seconds(partial(run, count))
    return {"seconds": round(spent, 2), "megabytes": round(peak()), "idle_megabytes": round(idle)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/experiment-benchmark.json"))
    parser.add_argument("--device", default="cpu")
    options, started = parser.parse_args(), time.perf_counter()
    device = hardware.check_device(options.device)
    with repeatable():
        found = {"machine": hardware.describe(device)}
    if device.type == "cpu":
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_process:
            found["growth"] = {n: fresh_process.submit(run_cost, n).result() for n in (5000, 50000)}
    found["images"] = {arch: epoch_size(arch, device) for arch in CASES}
    found["training"] = {arch: training_loops(arch, device) for arch in CASES}
    text = json.dumps(provenance(shlex.join(["python", *sys.argv]), started) | found)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
