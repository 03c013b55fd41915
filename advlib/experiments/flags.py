"""The cuDNN flags under which steps run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def repeatable() -> Iterator[None]:
    """Ask for deterministic kernels, and for float32 unless the user chose TF32 for matrices.

    torch's own default is float32 for matrices but TF32 for convolutions.
    """
    cudnn: Any = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.deterministic = True
    if torch.backends.cuda.matmul.fp32_precision != "tf32":
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before
