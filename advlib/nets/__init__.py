"""Image classifiers. Each takes pixels in [0, 1], normalises them itself and returns logits.

A network is made by a factory ``f(shape, classes)``, where ``shape`` is (channels, height, width).
``linear`` and ``mlp`` also take samples of any other shape, such as feature vectors.
"""

from collections.abc import Callable
from functools import partial

from torch import nn

from advlib.nets.layers import GlobalAverage, Residual, Shape, Standardise
from advlib.nets.patchnets import (
    DEEP,
    WhitenPatches,
    deep_student,
    dense_patchnet,
    patchnet,
    patchnet_pair,
    slim_patchnet,
)
from advlib.nets.standard import cnn, convnet, linear, mlp, resnet, wide_resnet_28_10

# A pickled network may name its layers by this module.
__all__ = [
    "NETWORKS",
    "Factory",
    "GlobalAverage",
    "Residual",
    "Shape",
    "Standardise",
    "WhitenPatches",
    "patchnet",
]

Factory = Callable[[Shape, int], nn.Module]

NETWORKS: dict[str, Factory] = {
    "linear": linear,
    "mlp": mlp,
    "cnn": cnn,
    "resnet": resnet,
    "patchnet": partial(patchnet, ridge=0.1),
    "patchnet-whitened": partial(patchnet, ridge=0.01),
    "patchnet-slim": slim_patchnet,
    "patchnet-dense": dense_patchnet,
    "patchnet-pair": patchnet_pair,
    "patchnet-deep": partial(patchnet, ridge=0.3, blocks=DEEP),
    "patchnet-deep-student": deep_student,
    "convnet-slim": partial(convnet, widths=(16, 32, 64)),
    "convnet": convnet,
    "wrn-28-10": wide_resnet_28_10,
}
