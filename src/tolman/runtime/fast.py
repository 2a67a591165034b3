"""Functions of fixed tensors, run eagerly or compiled."""

from __future__ import annotations

from collections.abc import Callable

import torch

from tolman.runtime import backends
from tolman.runtime.noise import Noise, PlanningNoise, StagedNoise
from tolman.runtime.trace import Trace, trace

Body = Callable[[Noise], None]


class Runtime:
    """A device, and whether to compile for it. The first failure turns compilation off."""

    def __init__(
        self,
        device: torch.device,
        compiling: bool = False,
        say: Callable[[str], None] = lambda text: None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.device = device
        self.compiling = compiling
        self._say, self._warn = say, warn

    def function(self, body: Body, noise: Noise, name: str) -> Callable[[], None]:
        """`body` as a call without arguments. It must read and write the same tensors each time."""
        if self.compiling:
            try:
                return self._compiled(body, noise, name)
            except Exception as error:
                self.compiling = False
                reason = (str(error).strip().splitlines() or [repr(error)])[0][:200]
                self._warn(f"Cannot compile {name}, so the run goes on eagerly: {reason}")
        return lambda: body(noise)

    def _compiled(self, body: Body, noise: Noise, name: str) -> Callable[[], None]:
        recorded, staged = trace_with_noise(body, noise)
        if self.device.type == "cuda":
            run = backends.capture_on_cuda(recorded)
        elif self.device.type == "cpu":
            notice = f"Compiling {name}; later runs will find it in the cache."
            run = backends.compile_for_cpu(recorded, lambda: self._say(notice))
        else:
            raise RuntimeError(f"there is no compiler for {self.device.type}")

        def call() -> None:
            staged.refill()
            run()

        return call


def trace_with_noise(body: Body, noise: Noise) -> tuple[Trace, StagedNoise]:
    """The trace of `body`, and the buffers to refill before each run of it."""
    planning = PlanningNoise(noise)
    trace(lambda: body(planning))
    staged = StagedNoise(noise, planning.draws)
    return trace(lambda: body(staged)), staged
