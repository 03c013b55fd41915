"""The third step: score a network."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from advlib.classifier import as_samples, predict
from advlib.intervals import wilson_interval


@dataclass(frozen=True, eq=False)
class Score:
    """How a network did on labelled samples."""

    accuracy: float  #: the share that it classified correctly
    interval: tuple[float, float]  #: Wilson's, at 95%, for the luck of the samples
    baseline: float  #: what always answering the largest class would score
    predictions: Tensor = field(repr=False)  #: its answer to each sample


def measure(model: nn.Module, x: Tensor, y: Tensor) -> Score:
    """Score ``model`` on the samples ``x`` with classes ``y``. It is left as it came."""
    x, y = as_samples(x, y)
    predictions = predict(model, x).cpu()
    accuracy = int((predictions == y).sum()) / len(y)
    largest = int(y.bincount().max())
    return Score(accuracy, wilson_interval(accuracy, len(y)), largest / len(y), predictions)
