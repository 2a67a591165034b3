"""A policy behind the inputs and outputs that Unity's model contract names."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from tolman.acting.choosers import Sample, Tensors
from tolman.acting.policy import Policy
from tolman.core.actions import branch_sizes
from tolman.core.inputs import IMAGES, LAYERS
from tolman.core.spaces import Arrays, Leaf
from tolman.core.spec import MASK_KEY
from tolman.nn.actions import join
from tolman.nn.perception import PREVIOUS_ACTION
from tolman.runtime.noise import Noise

MASKS, MEMORY_IN, MEMORY_OUT = "action_masks", "recurrent_in", "recurrent_out"


class UnityPolicy:
    """Every input is float32. A picture is channels first, and goes from 0 to 1."""

    def __init__(self, policy: Policy) -> None:
        self.policy, spec = policy, policy.spec
        used = {leaf.name for leaf in policy.leaves}
        self.sensors = {
            f"obs_{index}": leaf
            for index, leaf in enumerate(
                x for x in spec.inputs if x.path != (MASK_KEY,) or x.name in used
            )
        }
        self.branches = [int(size) for x in spec.actions.leaves for size in branch_sizes(x)]
        self.continuous = sum(x.leaf.size for x in policy.layout.parts if not x.discrete)
        self.memory = {name: shape for name, (shape, _) in policy.greedy_columns.items()}
        self.memory_size = sum(map(math.prod, self.memory.values()))
        self.inputs = {name: self._form(leaf)[0] for name, leaf in self.sensors.items()}
        if self.branches:
            self.inputs[MASKS] = (sum(self.branches),)
        if self.memory_size:
            self.inputs[MEMORY_IN] = (1, self.memory_size)
        # There is one output for memory, which could not hold two different previous actions.
        self.samples = isinstance(policy.chooser, Sample) and PREVIOUS_ACTION not in self.memory

    def _form(self, leaf: Leaf) -> tuple[tuple[int, ...], str]:
        """The shape that Unity feeds, and the leaf's own axes if it is a picture."""
        layout, shape = self.policy.perception.layouts.get(leaf.name, ""), leaf.shape
        if layout in LAYERS:
            layout = "chw"[-len(shape) :]
        if layout not in IMAGES and len(shape) != 3:
            return (shape if len(shape) == 2 else (leaf.size,)), ""
        axes = layout if layout in IMAGES else "hwc"
        size = dict(zip(axes, shape, strict=True))
        return (size.get("s", 1) * size.get("c", 1), size["h"], size["w"]), axes

    def _scale(self, leaf: Leaf) -> int:
        return (
            255 if self._form(leaf)[1] and leaf.dtype == np.uint8 and leaf.high.max() == 255 else 1
        )

    def feed(self, rows: Arrays) -> Arrays:
        """Rows as Unity would give them, but for memory."""
        fed = {}
        for name, leaf in self.sensors.items():
            (shape, axes), x = self._form(leaf), rows[leaf.name]
            if axes:
                x = x.transpose(0, *(1 + axes.index(axis) for axis in "schw" if axis in axes))
            fed[name] = (x.reshape(-1, *shape) / self._scale(leaf)).astype(np.float32)
        if self.branches:
            every = np.ones((len(x), sum(self.branches)))
            fed[MASKS] = rows.get("mask", every).astype(np.float32)
        return fed

    def _seen(self, inputs: Tensors) -> Tensors:
        seen = {"mask": inputs[MASKS] > 0.5} if self.branches else {}
        for name, leaf in self.sensors.items():
            x, axes = inputs[name], self._form(leaf)[1]
            if axes:
                fed = [axis for axis in "schw" if axis in axes]
                x = x.reshape(-1, *(leaf.shape[axes.index(axis)] for axis in fed))
                x = x.permute(0, *(1 + fed.index(axis) for axis in axes))
            scale = self._scale(leaf)
            seen[leaf.name] = (x * scale if scale > 1 else x).reshape(-1, *leaf.shape)
        return seen

    def actions(self, leaves: Tensors) -> Tensors:
        """Continuous values in the environment's own units, and choices counted from 0."""
        found: dict[str, list[Tensor]] = defaultdict(list)
        for part in self.policy.layout.parts:
            x = leaves[part.leaf.name].reshape(-1, part.leaf.size).float()
            if part.discrete and part.leaf.low.any():
                x = x - torch.tensor(part.leaf.low.ravel(), dtype=torch.float32)
            found["discrete_actions" if part.discrete else "continuous_actions"].append(x)
        return {name: join(parts) for name, parts in found.items()}

    def __call__(self, inputs: Tensors, noise: Noise) -> Tensors:
        seen, memory, start = self._seen(inputs), {}, 0
        for name, (shape, _) in self.policy.memory_columns.items():
            if name in self.memory:
                part = inputs[MEMORY_IN][:, 0, start : (start := start + math.prod(shape))]
                memory[name] = part.reshape(-1, *shape)
            else:
                memory[name] = torch.zeros(len(inputs["obs_0"]), *shape)
        greedy = self.policy(seen, memory, None)
        sampled = self.policy(seen, memory, noise) if self.samples else greedy
        outputs = self.actions(sampled.env_action)
        outputs |= {f"deterministic_{k}": x for k, x in self.actions(greedy.env_action).items()}
        if self.memory_size:
            kept = [greedy.memory[name].flatten(1) for name in self.memory]
            outputs[MEMORY_OUT] = join(kept).unsqueeze(1)
        return outputs
