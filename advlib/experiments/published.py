"""The accuracies of Kumano, Kera and Yamasaki, to set beside our own.

They are last-epoch values, read to about one point from the learning curves in the authors'
repository, s-kumano/learning-from-adversarial-perturbations. Their L-infinity and L0 attacks take
other steps than advlib's, so only L2 is like for like.
"""

from advlib.experiments.recipes import BUDGETS

_CLEAN = {"mnist": 0.994, "fashion-mnist": 0.915, "cifar10": 0.951}
_R_AND_D = {
    "mnist": {"l2": (0.930, 0.385), "linf": (0.89, 0.11), "l0": (0.28, 0.01)},
    "fashion-mnist": {"l2": (0.549, 0.253), "linf": (0.61, 0.23), "l0": (0.10, 0.01)},
    "cifar10": {"l2": (0.771, 0.428), "linf": (0.77, 0.52), "l0": (0.55, 0.17)},
}
# Ilyas et al., Table 1, for CIFAR-10 at the same L2 budget. Their random targets are our U.
ILYAS_ET_AL = {"U": 0.633, "D": 0.437}


def published_accuracy(
    dataset: str, norm: str = "l2", eps: float | None = None
) -> dict[str, float]:
    """Return what was published for this data set, and for this budget if ``eps`` is given."""
    dataset = "mnist" if dataset == "mnist-5k" else dataset
    if dataset not in _CLEAN:
        return {}
    if eps not in (None, BUDGETS[dataset][norm]):
        return {"clean": _CLEAN[dataset]}
    return {"clean": _CLEAN[dataset], **dict(zip("RD", _R_AND_D[dataset][norm], strict=True))}
