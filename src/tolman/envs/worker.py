"""The process that steps a range of copies, on orders from a pipe and data in shared memory."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from tolman.core.global_random import seed_globals
from tolman.core.seeds import derive_seed
from tolman.envs.copy import Copy, construct
from tolman.envs.slab import Slab


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def serve(pipe: Connection[Any, Any], buffer: Any, plan: Any, indices: range, seed: int) -> None:
    """Each order is carried out for the copies that are due, and answered with (ok, results)."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent saves first, and then closes us
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    multiprocessing.current_process().daemon = False  # an environment may start processes
    seed_globals(seed)  # or forked workers would all draw the same numbers
    copies: dict[int, Copy] = {}
    try:
        factory, spec, total, notes = cloudpickle.loads(plan) if isinstance(plan, bytes) else plan
        slab = Slab(spec, total, notes, buffer)
        while (message := pipe.recv()) is not None:
            order, argument = message
            if order == "reset":
                seed_globals(derive_seed(argument, "worker", indices.start))
            results: list[Any] = []
            for index in indices:
                if not slab.due[index]:
                    continue
                if order == "step":
                    copies[index].step()
                elif order == "build":
                    copies[index] = Copy(construct(factory, index), index, slab)
                elif order == "reset":
                    copies[index].reset(argument)
                elif order == "snapshot":
                    results.append(copies[index].snapshot())
                else:
                    results.append(copies[index].restore(argument[index - indices.start]))
                slab.due[index] = False
            pipe.send((True, results))
    except Exception as error:
        trace = "".join(traceback.format_exception(error.__cause__ or error))
        with suppress(OSError):
            pipe.send((False, f"{error}\n{trace.rstrip()}"))
    finally:
        for copy in copies.values():
            with suppress(Exception):
                copy.env.close()
