"""Runs OpInfo under the transfer in each dtype, forward and backward, and counts the pairs that stay on the chip."""

import collections
import itertools
import sys
import tempfile
import warnings
from pathlib import Path

import torch

from benchmarks.opinfo import results
from npu_notebook.backends.limits import policy
from npu_notebook.journal import Journal
from tools.operator_table.isolation import read_rows, run_isolated
from tools.workarounds import trials

DTYPES = "float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64 float64 complex128".split()
SAMPLES = 4


def outcome(info, dtype):
    """None if the chip takes the pair as it is. Otherwise `chip`, `host`, or what went wrong."""
    torch.manual_seed(0)
    trains = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    samples = list(itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=trains), 40))
    helped, places, journal = [], set(), Journal()
    policy.listen(journal, lambda _, how: helped.append(how), ("refused", "host"))
    for sample in samples[:: max(len(samples) // SAMPLES, 1)]:
        try:
            expected = results(info, sample, "cpu")
        except Exception:
            continue
        helped.clear()
        try:
            with trials.leaving_the_chip(("refused", "host")) as left:
                found = results(info, sample, "npu")
        except Exception as error:
            places.add(" ".join(f"{type(error).__name__}: {error}".split())[:160] if helped else None)
        else:
            if helped or left:
                is_right = info.has_nondeterministic_output or trials.is_right(found, expected)
                places.add("other values" if not is_right else "host" if left else "chip")
    journal.undo()
    return next(
        iter(places - {None, "chip", "host"}), "host" if "host" in places else "chip" if "chip" in places else None
    )


def main():
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    infos = {info.full_name: info for info in op_db if info.full_name in sys.argv[1:] or not sys.argv[1:]}

    def run(name):
        trials.start()
        info = infos[name]
        return {
            each: outcome(info, getattr(torch, each))
            for each in DTYPES
            if info.supports_dtype(getattr(torch, each), "cpu")
        }

    with tempfile.TemporaryDirectory() as folder:
        run_isolated([name for name in infos if not name.startswith("jiterator")], path := Path(folder, "rows"), run)
        rows = read_rows(path)
    counts = collections.defaultdict(collections.Counter)
    for name, row in rows.items():
        for dtype, place in row.items():
            if place not in (None, "chip", "host"):
                print(f"{name} {dtype}: {place}")
            if place:
                counts["float64 and complex128" if dtype in DTYPES[-2:] else "below float64"][place] += 1
    for group, count in counts.items():
        total, chip, host = count.total(), count["chip"], count["host"]
        print(
            f"{group}: of {total:,} pairs, {chip:,} stay on the chip ({chip / total:.0%}), {host:,} use the host, "
            f"{total - chip - host} fail"
        )


if __name__ == "__main__":
    main()
