"""Run all that needs a GPU, and leave the records for the book. Run it again to go on.

It needs torch and advlib's numerical libraries, but no Jupyter, Dask, git, network or installed
advlib. A job that fails does not stop the rest, and is tried again after those not yet tried.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BOOK_RESULTS = ROOT / "book" / "results"
# The other files of tests/ need libraries that such a machine may lack.
TEST_FILES = [
    "tests/attacks/test_distances.py",
    "tests/attacks/test_empirical_risks.py",
    "tests/attacks/test_kumano_attack.py",
    "tests/attacks/test_pgd.py",
    "tests/attacks/test_users_models.py",
    "tests/book/test_manual.py",
    "tests/experiments/test_dry_run.py",
    "tests/experiments/test_experiment.py",
    "tests/experiments/test_measures.py",
    "tests/experiments/test_own_network.py",
    "tests/steps/test_evaluate.py",
    "tests/store/test_keys.py",
    "tests/test_gpu.py",
    "tests/test_training.py",
    "tests/test_wide.py",
]
JOBS = ["tests", "pgd-benchmark-gpu", "gpu-scales", "gpu-cifar10", "paper-mnist-gpu"]


def command(job: str, options: argparse.Namespace, records: Path) -> list[Any]:
    """The arguments for Python that do a job."""
    if job == "tests":
        flags = ["--simulated"] if options.rehearse else []
        return ["-m", "pytest", "-q", "-m", "cuda", *flags, *TEST_FILES]
    if job == "pgd-benchmark-gpu":
        program = ["benchmarks/pgd.py", "--repeats", "3", "--victims", options.run_dir / "victims"]
    else:
        program = ["-m", "studies", job, "--run-dir", options.run_dir]
    program += ["--data-dir", options.data_dir, "--cifar", options.cifar]
    program += ["--out", records / f"{job}.json"]
    if options.rehearse:
        return ["tests/simulated_device.py", *program, "--device", "sim", "--trial"]
    return [*program, "--device", "cuda"]


def run(arguments: list[Any], log: Path, seconds: float) -> dict[str, Any]:
    """Run one job. Its stages survive the kill at the time limit."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with log.open("a") as file:
        start = file.tell()
        try:
            failed = subprocess.run(
                [sys.executable, "-u", *map(str, arguments)],
                stdout=file,
                stderr=file,
                cwd=ROOT,
                env=os.environ | {"PYTHONPATH": path},
                timeout=None if seconds == math.inf else seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            return {"status": "stopped", "last_line": ""}
    lines = log.read_bytes()[start:].decode(errors="replace").strip().splitlines() or [""]
    telling = failed or "pytest" in arguments  # the cause, or the count of tests
    return {"status": "failed" if failed else "done", "last_line": lines[-1] if telling else ""}


def read_options() -> argparse.Namespace:
    def folder(text: str) -> Path:
        return Path(text).expanduser().resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--again", action="store_true", help="redo these jobs, as after an edit")
    parser.add_argument("--data-dir", type=folder, default="data", help="holds MNIST/raw")
    parser.add_argument("--cifar", type=folder, help="a folder of its images, in place of cifar10")
    parser.add_argument("--run-dir", type=folder, help="keeps the work; by default runs/gpu")
    parser.add_argument("--out", type=folder, help="gets the records; by default book/results")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="run a few samples on the simulated device, into runs/rehearsal and not the book",
    )
    options = parser.parse_args()
    options.cifar = options.cifar or "cifar10"
    if options.rehearse:
        options.run_dir = options.run_dir or ROOT / "runs" / "rehearsal"
        options.out = options.out or options.run_dir
        if options.out == BOOK_RESULTS.resolve():
            parser.error("A rehearsal is no record for the book: give another --out")
    else:
        options.run_dir = options.run_dir or ROOT / "runs" / "gpu"
        options.out = options.out or BOOK_RESULTS
    return options


def gpu_name() -> str:
    """Ask in another process, so that this one holds none of the GPU's memory."""
    ask = "import torch; print(torch.cuda.get_device_name())"
    answer = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True)
    if answer.returncode:
        sys.exit("torch finds no CUDA GPU. To try this script without one, add --rehearse.")
    return answer.stdout.strip()


def earlier_state(state: Path, options: argparse.Namespace) -> dict[str, Any]:
    """How the jobs stand: in this folder, or else as another machine of this kind left them."""
    gpu = "simulated device" if options.rehearse else gpu_name()
    inputs = {"gpu": gpu, "cifar": Path(options.cifar).name}
    if state.exists():
        found = json.loads(state.read_bytes())
        if not inputs.items() <= found.items():
            sys.exit(
                f"{options.run_dir} holds work of another GPU or data. Give another --run-dir."
            )
        return found
    delivered = options.out / state.name
    if delivered.exists():
        found = json.loads(delivered.read_bytes())
        if inputs.items() <= found.items():
            return found
    return inputs | {"jobs": {}}


def main() -> None:
    options = read_options()
    started = time.monotonic()
    log = options.run_dir / "gpu.log"
    records = options.run_dir / "records"
    state = records / "gpu-jobs.json"
    found = earlier_state(state, options)
    records.mkdir(parents=True, exist_ok=True)

    def status(job: str) -> str:
        return found["jobs"].get(job, {}).get("status", "waiting")

    chosen = [job for job in JOBS if job in options.jobs]
    if options.again:
        for job in chosen:
            found["jobs"].pop(job, None)
            (records / f"{job}.json").unlink(missing_ok=True)
    state.write_text(json.dumps(found, indent=1) + "\n")
    for job in sorted(chosen, key=lambda job: status(job) == "failed"):
        left = 60 * options.minutes - (time.monotonic() - started)
        if status(job) != "done" and left > 0:
            print(f"{job}: running, with its output in {log}", flush=True)
            found["jobs"][job] = run(command(job, options, records), log, left)
            state.write_text(json.dumps(found, indent=1) + "\n")
        shutil.copytree(records, options.out, dirs_exist_ok=True)
        print(f"{job}: {status(job)}", found["jobs"].get(job, {}).get("last_line", ""), flush=True)
    statuses = set(map(status, chosen))
    print(f"The records are in {options.out}.")
    if statuses != {"done"}:
        print("Run this again to go on.")
    sys.exit("failed" in statuses)


if __name__ == "__main__":
    main()
