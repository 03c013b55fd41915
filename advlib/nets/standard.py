"""The usual architectures, and those of the paper."""

import math

from torch import nn

from advlib.nets.layers import GlobalAverage, Residual, Shape, Standardise, normalised_conv, relu


def linear(shape: Shape, classes: int) -> nn.Module:
    """Multinomial logistic regression."""
    scale = Standardise(shape[0], len(shape) - 1)
    return nn.Sequential(scale, nn.Flatten(), nn.Linear(math.prod(shape), classes))


def mlp(shape: Shape, classes: int) -> nn.Module:
    """Two hidden layers, of 512 and 256 units."""
    return nn.Sequential(
        *(Standardise(shape[0], len(shape) - 1), nn.Flatten()),
        *(nn.Linear(math.prod(shape), 512), relu()),
        *(nn.Linear(512, 256), relu()),
        nn.Linear(256, classes),
    )


def cnn(shape: Shape, classes: int) -> nn.Module:
    """Two strided convolutions and a hidden layer."""
    channels, height, width = shape
    return nn.Sequential(
        Standardise(channels),
        *(nn.Conv2d(channels, 16, 5, stride=2, padding=2), relu()),
        *(nn.Conv2d(16, 32, 5, stride=2, padding=2), relu()),
        nn.Flatten(),
        *(nn.Linear(32 * math.ceil(height / 4) * math.ceil(width / 4), 128), relu()),
        nn.Linear(128, classes),
    )


def convnet(shape: Shape, classes: int, widths: tuple[int, int, int] = (16, 128, 256)) -> nn.Module:
    """The six-layer network that Kumano et al. use for MNIST and Fashion-MNIST."""
    if min(shape[1:]) < 11:
        raise ValueError(f"convnet needs images of at least 11 x 11 pixels; got {shape[1:]}")
    first, second, third = widths
    return nn.Sequential(
        Standardise(shape[0]),
        *(nn.Conv2d(shape[0], first, 3, stride=2), relu()),
        *(nn.Conv2d(first, second, 3), relu()),
        Residual(nn.Conv2d(second, second, 3, padding=1), relu()),
        *(nn.Conv2d(second, third, 3), relu()),
        Residual(nn.Conv2d(third, third, 3, padding=1), relu()),
        GlobalAverage(),
        nn.Linear(third, classes),
    )


def resnet(shape: Shape, classes: int) -> nn.Module:
    """A residual network with batch norm and global pooling, small enough for a CPU."""
    return nn.Sequential(
        Standardise(shape[0]),
        *normalised_conv(shape[0], 16, stride=2),
        *normalised_conv(16, 32, stride=2),
        Residual(*normalised_conv(32, 32)),
        *normalised_conv(32, 64, stride=2),
        Residual(*normalised_conv(64, 64)),
        GlobalAverage(),
        nn.Linear(64, classes),
    )


def _wide_block(inputs: int, outputs: int, stride: int, dropout: float) -> nn.Module:
    activate = [nn.BatchNorm2d(inputs), relu()]
    convolve = [
        *normalised_conv(inputs, outputs, stride),
        nn.Dropout(dropout),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
    ]
    if inputs == outputs:
        return Residual(*activate, *convolve)
    widen = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
    return nn.Sequential(*activate, Residual(*convolve, shortcut=widen))


def wide_resnet_28_10(shape: Shape, classes: int) -> nn.Module:
    """WideResNet-28-10 (Zagoruyko and Komodakis, 2016) with dropout 0.3."""
    layers: list[nn.Module] = [Standardise(shape[0]), nn.Conv2d(shape[0], 16, 3, 1, 1, bias=False)]
    for inputs, outputs, stride in ((16, 160, 1), (160, 320, 2), (320, 640, 2)):
        layers.append(_wide_block(inputs, outputs, stride, dropout=0.3))
        layers += [_wide_block(outputs, outputs, 1, dropout=0.3) for _ in range(3)]
    model = nn.Sequential(
        *layers, nn.BatchNorm2d(640), relu(), GlobalAverage(), nn.Linear(640, classes)
    )
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
    return model
