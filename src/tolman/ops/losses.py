"""Element-wise losses."""

from __future__ import annotations

import torch
from torch import Tensor


def huber(error: Tensor, threshold: float = 1.0) -> Tensor:
    """Quadratic within the threshold and linear beyond it, which clips the error's gradient."""
    return torch.nn.functional.huber_loss(
        error, torch.zeros_like(error), reduction="none", delta=threshold
    )
