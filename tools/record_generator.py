"""Run the chapter "A learned generator" at many sizes, into book/results/learned-generator.json."""

import time
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jupytext
import matplotlib
import numpy as np
import torch
from record import write_record

from advlib.records import provenance

ROOT = Path(__file__).parents[1]
SIZES = [(2, 14), (4, 14), (8, 14), (16, 14), (4, 7), (4, 28)]  # latent dimension, side
SEEDS = (1, 2)  # the chapter itself runs seed 0
BUDGETS = (0.1, 0.2, 0.4, 0.8, 1.2)  # at a side of 14, and in proportion at the others


def chapter_code() -> SimpleNamespace:
    """Run the chapter until it has defined its attacks, so that the record uses its very code."""
    matplotlib.use("agg")
    names: dict[str, Any] = {}
    for cell in jupytext.read(ROOT / "notebooks" / "learned_generator.py").cells:
        if cell.cell_type == "code" and "attack" not in names:
            exec(cell.source, names)
    return SimpleNamespace(**names)


def geometry(chapter: SimpleNamespace, world: SimpleNamespace, seed: int) -> dict[str, float]:
    """Return medians over the boundary."""
    G, beta = world.G, world.beta
    u = chapter.boundary(beta, seed)
    x, J = G.tangent(u)
    stretch = chapter.stretch(J, beta)
    gradient = torch.func.grad(lambda x: world.network(x).sum())(x)
    # The cheapest way across, scaled to move the image at unit speed.
    move = torch.linalg.solve(J.mT @ J, beta.expand_as(u)) * stretch[:, None]

    def velocity(z: torch.Tensor) -> torch.Tensor:
        return torch.func.jvp(G, (z,), (move,))[1]

    values = {
        "stretch": stretch,
        "sigma_min": torch.linalg.svdvals(J)[:, -1],
        "rho": (J @ beta * gradient).sum(dim=1) / gradient.norm(dim=1) / stretch,
        "radius": 1 / torch.func.jvp(velocity, (u,), (move,))[1].norm(dim=1),
    }
    return {name: float(each.median()) for name, each in values.items()}


def run(chapter: SimpleNamespace, k: int, side: int, seed: int) -> dict[str, Any]:
    world = chapter.learn(k, side, seed)
    budgets = [side / 14 * eps for eps in BUDGETS]
    predicted = chapter.predict(world, budgets, seed)
    J = world.G.tangent(chapter.boundary(world.beta, seed))[1]
    predicted["by sigma_min"] = chapter.within_reach(torch.linalg.svdvals(J)[:, -1], budgets)
    effect = J.norm(dim=1).median(dim=0).values
    used = effect > effect.max() / 20
    without_idle = chapter.stretch(J[:, :, used], world.beta[used])
    predicted["without idle"] = chapter.within_reach(without_idle, budgets)
    found, measured = chapter.attack(world, budgets, seed)
    numbers = {
        "explained": world.explained,
        "agreement": world.agreement,
        "idle": int((~used).sum()),
        **geometry(chapter, world, seed),
        **{f"SR {name}": risks.standard for name, risks in found.items()},
        "doubts": sum(len(risks.doubts) for risks in found.values()),
        "eps": budgets,
        **predicted,
        **measured,
    }
    rounded = {name: np.round(np.float64(value), 4).tolist() for name, value in numbers.items()}
    return {"k": k, "side": side, "seed": seed} | rounded


def main() -> None:
    started, chapter, runs = time.perf_counter(), chapter_code(), []
    for seed, (k, side) in product(SEEDS, SIZES):
        runs.append(run(chapter, k, side, seed))
        print(runs[-1], flush=True)
    write_record("learned-generator", provenance("python tools/record_generator.py", started), runs)


if __name__ == "__main__":
    main()
