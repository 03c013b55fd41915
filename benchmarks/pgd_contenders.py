"""Each library's targeted attack behind one call: attack(x, targets, norm, eps, steps, batch).

``steps`` counts gradient evaluations. The plain PGDs start at x, and also take ``share``: the
length of a step as a share of eps.
"""

import copy
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import advlib
from advlib.attacks.search import margin
from advlib.hardware import has_fast_bf16, tuned_copy

Attack = Callable[..., Tensor]
PAPER_SHARE = 1 / 5


def ours(
    model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float, steps: int, batch: int
) -> Tensor:
    return advlib.pgd(model, x, y, eps, norm=norm, targeted=True, steps=steps, batch_size=batch)


def ours_in_bfloat16(
    model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float, steps: int, batch: int
) -> Tensor:
    attack = advlib.Attack(eps, norm, steps, precision="bfloat16", batch_size=batch)
    return attack.run(model, x, y, targeted=True)


def in_batches(attack: Callable[..., Tensor], model: nn.Module) -> Attack:
    def run(
        x: Tensor, y: Tensor, norm: str, eps: float, steps: int, batch: int, **size: float
    ) -> Tensor:
        pairs = zip(x.split(batch), y.split(batch), strict=True)
        return torch.cat(
            [attack(model, *pair, norm, eps, steps, **size).detach() for pair in pairs]
        )

    return run


def textbook(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    norm: str,
    eps: float,
    steps: int,
    share: float = PAPER_SHARE,
) -> Tensor:
    """The baseline that needs no library: step, project, clip, and return the last iterate."""
    point = x
    for _ in range(steps):
        point = point.detach().requires_grad_()
        (slope,) = torch.autograd.grad(F.cross_entropy(model(point), y, reduction="sum"), point)
        if norm == "linf":
            delta = (point.detach() - share * eps * slope.sign() - x).clamp(-eps, eps)
        else:
            delta = point.detach() - share * eps * F.normalize(slope, dim=(1, 2, 3)) - x
            delta = delta.renorm(2, 0, eps)
        point = (x + delta).clamp(0, 1)
    return point


def torchattacks_pgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    norm: str,
    eps: float,
    steps: int,
    share: float = PAPER_SHARE,
) -> Tensor:
    import torchattacks

    kind = torchattacks.PGDL2 if norm == "l2" else torchattacks.PGD
    attack = kind(model, eps=eps, alpha=share * eps, steps=steps, random_start=False)
    attack.set_mode_targeted_by_label(quiet=True)
    return attack(x, y)


class _TargetAsRival(nn.Module):
    """Two logits whose untargeted loss is a constant minus the margin of the target's loss."""

    def __init__(self, model: nn.Module, targets: Tensor) -> None:
        super().__init__()
        self.model, self.targets = model, targets

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(100 - margin(self.model(x), self.targets[:, None]), (1, 0))


def torchattacks_apgd(
    model: nn.Module, x: Tensor, y: Tensor, norm: str, eps: float, steps: int
) -> Tensor:
    """This APGD is untargeted, and its plain call drops the iterates that fail to fool."""
    import torchattacks

    name = {"l2": "L2", "linf": "Linf"}[norm]
    attack = torchattacks.APGD(_TargetAsRival(model, y).eval(), name, eps, steps=steps - 1)
    return attack.perturb(x, torch.zeros_like(y), best_loss=True)[1]


def foolbox_pgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    norm: str,
    eps: float,
    steps: int,
    share: float = PAPER_SHARE,
) -> Tensor:
    import foolbox

    kind = foolbox.attacks.L2PGD if norm == "l2" else foolbox.attacks.LinfPGD
    attack = kind(abs_stepsize=share * eps, steps=steps, random_start=False)
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device=x.device)
    return attack.run(wrapped, x, foolbox.TargetedMisclassification(y), epsilon=eps)


def art(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    norm: str,
    eps: float,
    steps: int,
    share: float = PAPER_SHARE,
    *,
    adaptive: bool,
) -> Tensor:
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    where = "gpu" if x.is_cuda else "cpu"
    classifier = PyTorchClassifier(
        model, nn.CrossEntropyLoss(), x.shape[1:], 10, clip_values=(0, 1), device_type=where
    )
    targets = np.eye(10, dtype=np.float32)[y.cpu().numpy()]
    options = {"norm": 2 if norm == "l2" else np.inf, "eps": eps, "max_iter": steps}
    options |= {"targeted": True, "batch_size": len(x), "verbose": False}
    if adaptive:
        attack = evasion.AutoProjectedGradientDescent(
            classifier, eps_step=2 * eps, nb_random_init=1, **options
        )
        # It returns x wherever it fails. Say "none fooled", then "all", to keep every iterate.
        answers = iter([1 - targets, targets])
        classifier.predict = lambda *_, **__: next(answers)
    else:
        attack = evasion.ProjectedGradientDescentPyTorch(
            classifier, eps_step=share * eps, **options
        )
    return torch.from_numpy(attack.generate(x.cpu().numpy(), targets)).to(x.device)


PEERS = {
    "textbook PGD": ("torch", textbook),
    "torchattacks PGD": ("torchattacks", torchattacks_pgd),
    "Foolbox PGD": ("foolbox", foolbox_pgd),
    "ART PGD": ("art", partial(art, adaptive=False)),
    "torchattacks APGD": ("torchattacks", torchattacks_apgd),
    "ART APGD": ("art", partial(art, adaptive=True)),
}


def contenders(model: nn.Module, device: torch.device) -> dict[str, Attack]:
    """advlib as a plain call and as the experiments use it, then every peer that is installed."""
    attacks: dict[str, Attack] = {
        "advlib": partial(ours, model),
        "advlib, tuned copy": partial(ours, tuned_copy(model, torch.float32)),
    }
    if has_fast_bf16(device):
        attacks["advlib in bfloat16"] = partial(ours_in_bfloat16, model)
    # Frozen weights, or ART would also compute their gradients.
    frozen = copy.deepcopy(model).requires_grad_(False)
    for name, (library, attack) in PEERS.items():
        if library == "art" and device.type not in ("cpu", "cuda"):
            continue  # it knows no other device, and would move the shared network to the CPU
        if find_spec(library):
            attacks[name] = in_batches(attack, frozen)
    return attacks
