"""Look for signs that samples survived because of the gradients, and not of the network."""

import torch
from torch import Tensor

from advlib.attacks.ascent import Search
from advlib.attacks.goal import margin
from advlib.attacks.norms import unit_length
from advlib.attacks.victim import Victim

# A gradient misleads if a step along it gains this many times more, or less, than it foretold.
MISMATCH = 5
# A kink can do that to a sound network, now and then.
TOLERATED_SHARE = 0.1


def signs_of_masking(victim: Victim, x: Tensor, labels: Tensor, search: Search) -> Tensor:
    """Return, for each row, whether its score is random, its gradient void, or that misleading."""
    delta = torch.zeros_like(x, requires_grad=True)
    scores = victim(x + delta)
    (gradient,) = torch.autograd.grad(margin(scores, labels).sum(), delta)
    heading, alive = unit_length(gradient)
    box = search.bounds
    room = None if box is None else (box[0].to(x) - x, box[1].to(x) - x)
    step = search.direction(heading) * search.step_sizes[0]
    step = search.project(step, search.eps, room) / 4
    with torch.no_grad():
        before, again, after = (margin(victim(x + move), labels) for move in (0, 0, step))
        size = scores.abs().nan_to_num(posinf=0).amax(dim=1, keepdim=True)
        rounding = size * max(16 * victim.rounding, 1e-3)  # a GPU may compute float32 as TF32
        foretold, gained = (gradient * step).sum(dim=1, keepdim=True), after - before
        too_little = foretold > MISMATCH * gained.clamp_min(0) + rounding
        too_much = gained > MISMATCH * foretold + rounding
        return torch.cat([(again - before).abs() > rounding, ~alive, too_little | too_much], dim=1)


def doubts(signs: Tensor, eps: float) -> list[str]:
    """Put into words the signs that the survivors of one budget showed."""
    random, void, misleading = signs.sum(dim=0).tolist()
    whose = f"of the {len(signs)} samples that survived eps={eps:g}"
    if random:
        return [
            f"The model answers at random: a second call changed the scores of {random} {whose}."
        ]
    found = [f"The gradient vanished or was not finite for {void} {whose}."] if void else []
    if misleading > max(TOLERATED_SHARE * len(signs), 1):
        found.append(
            f"The gradient did not foretell the effect of a step for {misleading} {whose}."
        )
    return found
