"""Samples the devices' memory, and on `ascend` npu-smi, from a thread of its own."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from npu_notebook.backend import Memory, Properties
from npu_notebook.backends.ascend import AscendBackend, npu_smi
from npu_notebook.backends.choose import preview

HISTORY_SECONDS = 60.0


@dataclass
class Track:
    """One device over the last minute."""

    device: Properties
    memory: Memory | None = None
    peak: int = 0
    chip: npu_smi.ChipStatus | None = None
    history: tuple[tuple[float, int], ...] = ()
    """Each reading's time and used bytes. It is replaced whole, so that another thread can read it."""


class Monitor:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.backend = ""
        self.emulated = True
        self.sampled_at = datetime.now().astimezone()
        self.problem = ""
        """Why some figures are missing, such as an npu-smi that does not answer."""
        self._source: object = None
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def running(self) -> bool:
        return self._thread is not None and not self._stop.is_set()

    def sample(self) -> None:
        """The backend is looked up each time, so that the monitor follows `on` and `off`."""
        backend = preview()
        if self._source != (source := (backend.name, backend.settings)):
            self.tracks, self._source = [Track(device) for device in backend.properties()], source
        self.backend, self.emulated, self.problem, chips = backend.name, backend.emulated, "", []
        if isinstance(backend, AscendBackend):
            report = npu_smi.read(stop=self._stop)
            memories, chips, self.problem = backend.memory(report), report.visible(), report.detail
        else:
            memories = backend.memory()
        now, self.sampled_at = time.monotonic(), datetime.now().astimezone()
        for index, (track, memory) in enumerate(zip(self.tracks, memories, strict=False)):
            track.memory, track.chip = memory, chips[index] if index < len(chips) else None
            if memory is not None:
                # torch's own peak comes first, so that reset_peak_memory_stats() lowers this one too.
                track.peak = max(memory.used, track.peak if memory.peak is None else memory.peak)
                track.history += ((now, memory.used),)
            track.history = tuple(reading for reading in track.history if reading[0] >= now - HISTORY_SECONDS)

    def start(self, show: Callable[[], None]) -> None:
        """`show` is called on the thread after each sample. A stopped monitor can be started again."""
        stop = self._stop = threading.Event()

        def run() -> None:
            while not stop.wait(0.25 if self.emulated else 1.0):
                try:
                    self.sample()
                except Exception as error:  # a device can fail at any time, and the cards should say so
                    self.problem = f"The devices could not be read: {error}"
                if not stop.is_set():
                    show()

        self._thread = threading.Thread(target=run, name="npu_notebook-monitor", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(npu_smi.SECONDS)
