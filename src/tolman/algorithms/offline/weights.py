"""Advantage weights for regression on the data's actions."""

from __future__ import annotations

import math

from torch import Tensor

from tolman.buffers.batch import Batch


def advantage_weights(
    advantage: Tensor,
    batch: Batch,
    sharpness: float,
    most: float,
    normalize: bool = True,
    floor: float = 0.0,
) -> Tensor:
    """Compute the weights exp(sharpness * advantage), capped at `most`, without gradient.

    With `normalize`, advantages are first divided by their root mean square, or by `floor` if
    that is larger.
    """
    advantage = advantage.detach()
    scale = batch.mean(advantage.square()).sqrt().clamp(min=floor) + 1e-8 if normalize else 1.0
    return (sharpness * advantage / scale).clamp(max=math.log(most)).exp()
