"""What a model expects along real actions, beside what happened."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Foresight:
    """`[rows, B, ...]` tensors by input. The model was shown only the first `shown` rows."""

    shown: int
    real: dict[str, Tensor]
    imagined: dict[str, Tensor]
