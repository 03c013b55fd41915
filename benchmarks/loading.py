"""Time load_data on an image folder, beside torchvision's ImageFolder.

    OMP_NUM_THREADS=1 python benchmarks/loading.py --record

Each contender lists the same JPEG files, decodes them in one process, and ends with float32 images
in [0, 1]. The files are made here, from smoothed noise. Times are CPU seconds, taken in turns, and
memory is each contender's peak in a process of its own, above what its imports took.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import PIL
import torch
import torchvision
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

from advlib.data import PixelFormat, load_data
from advlib.data.memory import free_memory
from advlib.records import provenance

SIDE = 32
RECORD = Path(__file__).parents[1] / "book/results/loading-benchmark.json"


class Case(NamedTuple):
    files: int
    size: tuple[int, int]
    used: int


CASES = [
    Case(6_000, (SIDE, SIDE), 6_000),
    Case(60_000, (SIDE, SIDE), 60_000),
    Case(60_000, (SIDE, SIDE), 5_000),
    Case(1_000, (500, 375), 1_000),
]


def write_folder(root: Path, case: Case) -> None:
    rng = np.random.default_rng(0)
    for index in range(case.files):
        (folder := root / str(index % 10)).mkdir(parents=True, exist_ok=True)
        noise = rng.integers(0, 256, (case.size[1] // 4, case.size[0] // 4, 3), dtype=np.uint8)
        Image.fromarray(noise).resize(case.size).save(folder / f"{index}.jpg", quality=90)


def by_advlib(root: Path, case: Case) -> int:
    pixels, fifth = PixelFormat(image_size=SIDE), case.used // 5
    data = load_data(root, pixels=pixels, samples=4 * fifth, test_samples=fifth)
    return len(data.x_train) + len(data.x_test)


def image_folder(root: Path, case: Case, last: Callable[[Any], Any]) -> torch.Tensor:
    resize = [transforms.Resize(SIDE), transforms.CenterCrop(SIDE)] * (case.size != (SIDE, SIDE))
    folder = ImageFolder(root, transforms.Compose([*resize, last]))
    return torch.stack([folder[i][0] for i in torch.randperm(case.files)[: case.used].tolist()])


def by_image_folder(root: Path, case: Case) -> int:
    return len(image_folder(root, case, transforms.ToTensor()))


def by_tuned_image_folder(root: Path, case: Case) -> int:
    """Keeps bytes until the end, and then converts them all at once."""
    return len(image_folder(root, case, transforms.PILToTensor()).float().div_(255))


CONTENDERS = {
    "advlib": by_advlib,
    "ImageFolder": by_image_folder,
    "ImageFolder, tuned": by_tuned_image_folder,
}


def cpu_seconds(name: str, root: Path, case: Case) -> float:
    started = time.process_time()
    assert CONTENDERS[name](root, case) == case.used
    return time.process_time() - started


def added_megabytes(name: str, root: Path, case: Case) -> int:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    CONTENDERS[name](root, case)
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round((after - before) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def measure(root: Path, case: Case, repeats: int, clean: Any) -> dict[str, Any]:
    megabytes = {name: clean.apply(added_megabytes, (name, root, case)) for name in CONTENDERS}
    rounds = [{name: cpu_seconds(name, root, case) for name in CONTENDERS} for _ in range(repeats)]
    seconds = {name: [round(row[name], 3) for row in rounds] for name in CONTENDERS}
    ours = statistics.median(seconds["advlib"])
    print(f"{case.used:,} of {case.files:,} files of {case.size[0]} x {case.size[1]} pixels")
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"  {name:20}{median:7.2f} s{median / ours:6.2f} x advlib{megabytes[name]:6} MB")
    return case._asdict() | {"cpu_seconds": seconds, "megabytes": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--record", action="store_true", help=f"write {RECORD.name}")
    options, started, rows = parser.parse_args(), time.perf_counter(), []
    free_memory()  # imports Dask, which is no more part of the timing than torchvision's import is
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torchvision", "distributed", "advlib.data"])
    with TemporaryDirectory() as scratch, context.Pool(1, maxtasksperchild=1) as clean:
        for case in CASES:
            if not (root := Path(scratch, f"{case.files}-{case.size[0]}")).exists():
                write_folder(root, case)
            rows.append(measure(root, case, options.repeats, clean))
    if options.record:
        record = provenance(" ".join(["python", *sys.argv]), started) | {
            "versions": {module.__name__: module.__version__ for module in (torchvision, PIL)},
            "threads": torch.get_num_threads(),
            "cases": rows,
        }
        RECORD.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
