"""Choose the device and the precision, and prepare a network to be attacked on them."""

import copy
import os
import re
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from advlib.records import processor

# What a batch may hold on each thread of a CPU. Much more leaves the cache, and runs slower.
CPU_BATCH_BYTES = 16 * 2**20


def check_device(name: object) -> torch.device:
    """Return the device ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or, for ``"auto"``, the best here."""
    if name == "cpu":  # asking about a GPU would start CUDA
        return torch.device("cpu")
    present = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    indices = {"cuda": 0} | {f"cuda:{index}": index for index in present} if present else {}
    gpus = [gpu for gpu, index in indices.items() if _has_kernels(index)]
    if name == "auto":
        if indices and not gpus:
            warnings.warn("This build of torch is not for this GPU; using the CPU.", stacklevel=2)
        return torch.device(gpus[0] if gpus else "cpu")
    if name in gpus:
        return torch.device(str(name))
    cause = "it is unknown"
    if str(name) in indices:
        cause = f"this build of torch has kernels only for {', '.join(torch.cuda.get_arch_list())}"
    elif str(name).startswith("cuda"):
        cause = "torch finds no such GPU"
    elif str(name).startswith("mps"):
        cause = "advlib does not support Apple's GPUs"
    valid = ", ".join(["auto", "cpu", *gpus])
    raise ValueError(f"Cannot use device {name!r}: {cause}. Valid choices here: {valid}.")


def _has_kernels(gpu: int) -> bool:
    """Binaries (sm) run on later GPUs of their generation, and PTX (compute) on all later ones."""
    major, minor = torch.cuda.get_device_capability(gpu)
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(
        int(built) <= 10 * major + minor and (kind == "compute" or int(built) // 10 == major)
        for kind, built in builds
    )


def batch_size_for(device: torch.device, bytes_per_sample: int) -> int:
    """Return a power of two that suits the device, given what a sample's gradient needs.

    A GPU's batch takes up to a quarter of its memory. That is its total memory and not what is
    free, so that a run repeats.
    """
    if device.type == "cuda":
        fitting = torch.cuda.get_device_properties(device).total_memory // 4 // bytes_per_sample
    else:
        fitting = max(CPU_BATCH_BYTES * torch.get_num_threads() // bytes_per_sample, 8)
    return 2 ** (min(max(fitting, 1), 8192).bit_length() - 1)


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    cpuinfo = Path("/proc/cpuinfo")  # torch 2.9 has no public name for this
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def describe(device: torch.device) -> dict[str, object]:
    """The facts about this machine that a timing depends on, with torch's flags as they are now.

    ``fp32_precision`` says what each kind of float32 operation may be computed in. ``"ieee"`` is
    float32 itself, and ``"tf32"`` keeps 10 of its 23 bits on a GPU that has the format.
    """
    backends: Any = torch.backends
    gpu = device.type == "cuda"
    matrices, layers = (backends.cuda, backends.cudnn) if gpu else (backends.mkldnn,) * 2
    flags = {"matmul": matrices.matmul, "conv": layers.conv, "rnn": layers.rnn}
    return {
        "cpu": processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if gpu else None,
        "bf16": has_fast_bf16(device),
        "fp32_precision": {k: v.fp32_precision.replace("none", "ieee") for k, v in flags.items()},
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
