"""Choose the device and the precision, and prepare a network to be attacked on them."""

import copy
import os
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from advlib.records import processor


def check_device(name: object) -> torch.device:
    """Return the device ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or, for ``"auto"``, the best here."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    valid = ["auto", "cpu", *(["cuda"] if gpus else []), *(f"cuda:{i}" for i in range(gpus))]
    if name not in valid:
        cause = "torch finds no such GPU" if str(name).startswith("cuda") else "it is unknown"
        raise ValueError(
            f"Cannot use device {name!r}: {cause}. Valid choices here: {', '.join(valid)}."
        )
    return torch.device(("cuda" if gpus else "cpu") if name == "auto" else str(name))


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()  # torch has no public name for this


def describe(device: torch.device) -> dict[str, object]:
    """The facts about this machine that a timing depends on."""
    return {
        "cpu": processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "bf16": has_fast_bf16(device),
    }


def channels_last(model: nn.Module) -> nn.Module:
    return model.to(memory_format=torch.channels_last)


def tuned_copy(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Return a frozen copy to attack: batch norm folded, channels last, and cast once to ``dtype``.

    It computes the same function up to rounding. A network that calls ``view`` on its feature
    maps needs ``reshape`` there instead.
    """
    model = copy.deepcopy(model).eval()
    for block in [module for module in model.modules() if type(module) is nn.Sequential]:
        for index, (first, second) in enumerate(pairwise(list(block))):
            if type(first) is not nn.Conv2d or type(second) is not nn.BatchNorm2d:
                continue
            if second.track_running_stats:
                block[index], block[index + 1] = fuse_conv_bn_eval(first, second), nn.Identity()
    return channels_last(model.requires_grad_(False).to(dtype))
