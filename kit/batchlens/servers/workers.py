"""Trials side by side on this machine, each on its own share of it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from queue import SimpleQueue

from ..setups.setup import Setup
from .address import Server
from .launch import Local


class Workers:
    """A worker is a set of variables, such as one CUDA_VISIBLE_DEVICES. One launch at a time has it."""

    def __init__(self, local: Local, variables: Sequence[Mapping[str, str]]) -> None:
        self.local, self.workers = local, len(variables)
        self.names = {name for worker in variables for name in worker}
        self._idle: SimpleQueue[Mapping[str, str]] = SimpleQueue()
        for worker in variables:
            self._idle.put(worker)

    def run[Result](self, setup: Setup, work: Callable[[Server], Result], stop: threading.Event) -> Result:
        worker = self._idle.get()
        try:
            return self.local.run(replace(setup, env={**setup.env, **worker}), work, stop)
        finally:
            self._idle.put(worker)
