"""Make any step resumable and reusable: it is kept in a folder named by all that determines it."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from advlib import hardware
from advlib.experiments import fileformat
from advlib.experiments.fileformat import Stored
from advlib.experiments.fingerprint import fingerprint
from advlib.experiments.flags import repeatable

# Called with the stage's name, the units done, the units in all, and what a unit is. With no
# units in all, the last is a remark such as "reused".
Report = Callable[[str, int, int, str], None]


@dataclass(frozen=True)
class Workspace:
    """Where steps are computed and kept, and whom they tell."""

    run_dir: str | Path | None = None  #: with ``None``, nothing is written
    device: str = "auto"  #: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; ``"auto"`` takes a GPU if any
    report: Report | None = None  #: called as ``report(name, done, total, unit)``
    name: str = "step"  #: what the reports call the step

    def named(self, name: str) -> "Workspace":
        return replace(self, name=name)

    def tell(self, done: int, total: int, unit: str) -> None:
        if self.report:
            self.report(self.name, done, total, unit)


@dataclass(frozen=True)
class Stage:
    """How a step's result came about."""

    path: Path | None  #: its file, if it was kept
    status: str  #: ``"computed"``, ``"resumed"`` or ``"reused"``
    seconds: float  #: its computing time, whichever run spent it


@dataclass(frozen=True)
class Work:
    """A step that goes in parts, each of which adds to its state or overwrites some of it."""

    kind: str
    total: int
    unit: str
    #: From the state so far, yield the units done and the part that did the last of them.
    advance: Callable[[Stored], Iterator[tuple[int, Stored]]]
    finish: Callable[[Stored], Stored]  #: from the last state, make the result


@repeatable()
def run_stage(work: Work, inputs: Callable[[], object], place: Workspace) -> tuple[Stored, Stage]:
    """Do what is left of ``work``. ``inputs()`` returns everything that its result depends on."""
    if place.run_dir is None:
        stored, _ = _complete(work, None, place)
        return stored, Stage(None, "computed", stored.info["seconds"])
    device = hardware.check_device(place.device)
    cast = torch.is_autocast_enabled(device.type) and str(torch.get_autocast_dtype(device.type))
    arithmetic = device.type, hardware.describe(device)["fp32_precision"], cast
    key = fingerprint(fileformat.FORMAT_VERSION, arithmetic, inputs())
    folder = Path(place.run_dir).expanduser() / "stages" / f"{work.kind}-{key[:20]}"
    path, status = folder / f"{work.kind}.safetensors", "reused"
    with _alone_in(folder, place):
        if found := _load_if_sound(path):
            place.tell(0, 0, status)
        else:
            found, status = _complete(work, folder, place)
            fileformat.save(path, found)
        for leftover in [*folder.glob("part-*"), *folder.glob("*.partial")]:
            leftover.unlink()
    return found, Stage(path, status, found.info["seconds"])


def _complete(work: Work, folder: Path | None, place: Workspace) -> tuple[Stored, str]:
    state = Stored({}, {"seconds": 0.0})
    holder: dict[str, Path] = {}  # the file with each tensor's latest value

    def absorb(part: Stored, path: Path | None) -> None:
        state.tensors.update(part.tensors)
        state.info.update(part.info)
        if path:
            before = set(holder.values())
            holder.update(dict.fromkeys(part.tensors, path))
            for superseded in before - set(holder.values()):
                superseded.unlink()

    for saved in sorted(folder.glob("part-*.safetensors")) if folder else []:
        if part := _load_if_sound(saved):
            absorb(part, saved)
    status = "resumed" if holder else "computed"
    if holder:
        place.tell(0, 0, status)
    started = time.perf_counter() - state.info["seconds"]
    for done, part in work.advance(state):
        part.info["seconds"] = time.perf_counter() - started
        path = folder / f"part-{done:012}.safetensors" if folder else None
        if path:
            fileformat.save(path, part)
        absorb(part, path)
        place.tell(done, work.total, work.unit)
    return work.finish(state), status


@contextmanager
def _alone_in(folder: Path, place: Workspace) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")  # the system releases it if its holder is killed
    try:
        lock.acquire(blocking=False)
    except Timeout:
        place.tell(0, 0, "waiting for another process that is computing it")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _load_if_sound(path: Path) -> Stored | None:
    try:
        return fileformat.load(path) if path.exists() else None
    except fileformat.DamagedFile as damage:
        warnings.warn(f"{damage}. Computing it again.", stacklevel=2)
        return None
