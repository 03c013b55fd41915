"""What the attack climbs, and when it has won."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


def margin(scores: Tensor, labels: Tensor) -> Tensor:
    """Return ``m`` with cross-entropy ``softplus(m)``: the same ascent, and it cannot saturate."""
    others = scores.scatter(1, labels, -torch.inf).logsumexp(dim=1, keepdim=True)
    return others - scores.gather(1, labels)


@dataclass(frozen=True)
class Goal:
    """Leave ``labels`` or, if ``targeted``, reach them. Tensors have one row for each sample.

    With ``rivals``, the attack climbs their lead over the labels, and any wrong class wins.
    """

    labels: Tensor
    targeted: bool = False
    rivals: Tensor | None = None

    def judge(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the value to climb, and whether the model is fooled."""
        if self.rivals is not None:
            value = scores.gather(1, self.rivals) - scores.gather(1, self.labels)
        else:
            value = margin(scores, self.labels) * (-1 if self.targeted else 1)
        top, predicted = scores.detach().max(dim=1, keepdim=True)
        return value, ((predicted == self.labels) == self.targeted) & ~top.isnan()

    def of(self, rows: Tensor) -> "Goal":
        rivals = None if self.rivals is None else self.rivals[rows]
        return replace(self, labels=self.labels[rows], rivals=rivals)
