"""Pausing the garbage collector."""

from __future__ import annotations

import gc
import threading


class _CollectorPause:
    """Pauses the cyclic collector while any thread converts: it would scan the growing model again and again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._was_enabled = False

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._was_enabled = gc.isenabled()
                gc.disable()
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            overlapping = self._holders and self._was_enabled
            if not self._holders and self._was_enabled:
                gc.enable()
        if overlapping:  # a busy server's conversions may overlap for ever
            gc.collect()


collector_paused = _CollectorPause()
