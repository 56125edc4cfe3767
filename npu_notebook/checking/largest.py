"""The largest value of a program's own option that fits. Memory grows about in step with it, so a few runs do."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from npu_notebook.backends.choose import choose
from npu_notebook.checking import crashes
from npu_notebook.checking.run import Run
from npu_notebook.checking.running import Job, run_all
from npu_notebook.diagnostics.memory.usage import NEARLY_FULL
from npu_notebook.errors import InputError

_MOST_RUNS, _CLOSE_ENOUGH, _MOST_GROWTH = 10, 0.02, 64


def largest_that_fits(job: Job, option: str, progress: Callable[[str], AbstractContextManager[Any]]) -> int:
    if job.program.path is None and job.program.module is None:
        raise InputError("--largest changes an option on the command line, and cells have none. Give a script.")
    settings = replace(job.settings, shapes_only=True) if choose(job.settings).emulated else job.settings
    job = replace(job, settings=settings, bounds=replace(job.bounds, steps=job.bounds.steps or 2))
    value, with_value = _read(job.program.args, option)
    shares: dict[int, float] = {}
    """Of the memory that may be used. Infinite where the run does not say."""
    fits, fails, trains = 0, math.inf, False
    while len(shares) < _MOST_RUNS and fits < value < fails:
        with progress(f"Trying {option} {value}"):
            tried = replace(job, program=replace(job.program, args=with_value(value)))
            run = run_all([tried], False, bool, lambda steps: None)[job.name]
        trains = trains or run.steps > 0
        lacks_data = trains and not run.steps and not (run.memory.fullest and run.memory.fullest.fits is False)
        shares[value] = math.inf if lacks_data else _share(run, option, value)
        if value >= 2 * fits > 0 and shares[value] == shares[fits] and len(set(shares.values())) > 1:
            break  # one batch already held all the data
        fits, fails = (value, fails) if shares[value] <= 1 else (fits, value)
        if len(shares) > 2 and len(set(shares.values())) == 1 and fails == math.inf:
            raise InputError(f"{option} does not change how much memory the program needs. Is that its option?")
        value = _next(shares, fits, fails)
        if value <= fits * (1 + _CLOSE_ENOUGH):
            break
    return fits


def _next(shares: dict[int, float], fits: int, fails: float) -> int:
    """Where the line through the last two runs meets the limit."""
    known = [(value, share) for value, share in shares.items() if share < math.inf][-2:]
    if len(known) == 2 and (slope := (known[1][1] - known[0][1]) / (known[1][0] - known[0][0])) > 0:
        guess = min(math.floor(known[1][0] + (1 - known[1][1]) / slope), max(fits, 1) * _MOST_GROWTH)
        if guess < fails:
            return max(guess, 1)
    return 4 * fits if fails == math.inf else (fits + int(fails)) // 2


def _share(run: Run, option: str, value: int) -> float:
    usage = run.memory.fullest
    if usage is not None and usage.fits is False:
        return usage.needed / (NEARLY_FULL * usage.capacity) if usage.finished else math.inf
    if usage is None or run.failed:
        why = next((each.what for each in crashes.of_ending(run)), "")
        raise InputError(f"With {option} {value}, the program's memory could not be measured. {why}")
    return max(usage.peak, usage.next_peak) / (NEARLY_FULL * usage.capacity)


def _read(args: tuple[str, ...], option: str) -> tuple[int, Callable[[int], tuple[str, ...]]]:
    """The option's value, and what gives the arguments with another."""
    for index in reversed(range(len(args))):
        if args[index].startswith(f"{option}="):
            prefix, at = f"{option}=", index
        elif args[index] == option and index + 1 < len(args):
            prefix, at = "", index + 1
        else:
            continue
        if not re.fullmatch("[1-9][0-9]*", given := args[at].removeprefix(prefix)):
            raise InputError(f"--largest needs a whole number from 1 for {option}, not {given!r}.")
        return int(given), lambda value: (*args[:at], f"{prefix}{value}", *args[at + 1 :])  # noqa: B023
    return 1, lambda value: (*args, *((option, str(value)) if option.startswith("-") else (f"{option}={value}",)))
