"""Takes each shipped route on the real torch_npu over the recorder, and holds its kernels against CANN's lists."""

import argparse
import functools
import subprocess
import sys
import warnings

import torch

import npu_notebook
from npu_notebook.substitutes.workarounds import engine
from npu_notebook.substitutes.workarounds.calls import Call, operator_named
from tests.cann_stand_in import environment
from tools.operator_table import sources
from tools.operator_table.isolation import Row, read_rows, run_isolated
from tools.operator_table.measure_side import on_wheel
from tools.operator_table.trials import Trial
from tools.workarounds import samples, trials
from tools.workarounds.__main__ import FOLDER

RECORDED = FOLDER / "wheel.jsonl"
_switch_on = functools.cache(lambda: npu_notebook.enable(backend="ascend"))


def record() -> None:
    warnings.simplefilter("ignore")
    found = samples.saved_in(FOLDER)

    def run(operator: str) -> Row:
        _switch_on()
        rows = {}
        for signature in engine.tested()[operator]:
            calls = [Call(operator_named(operator), each) for each in found.get((operator, signature), {}).values()]
            for number, call in enumerate([each for each in calls if trials.needs_help(each)][:3]):
                routes: list[str] = []
                setattr(torch, engine.LISTENER, lambda _, route, routes=routes: routes.append(route))
                rows[f"{signature} {number}"] = {**on_wheel(trials.on_the_npu(call).run), "routes": routes}
        return rows

    RECORDED.unlink(missing_ok=True)
    run_isolated(list(engine.tested()), RECORDED, run)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.workarounds.on_the_wheel", description=__doc__)
    sources.add_options(parser)
    kernels = sources.read(parser.parse_args())[0]
    command = [sys.executable, "-c", f"from {__spec__.name} import record; record()"]
    subprocess.run(command, env=environment(recorder=True), check=True)
    counts = {"listed": 0, "not listed": 0, "not worked around": 0}
    for operator, rows in read_rows(RECORDED).items():
        for call, row in rows.items() if "crashed" not in rows else [("crashed", None)]:
            if row is None or not row["routes"] or engine.HOST in row["routes"]:
                counts["not worked around"] += 1
                print("not worked around:", operator, call, row and (row["routes"], row["error"]))
                continue
            trial = Trial("dtype", {}, {}, [], None, [], row["launches"], [], [], error=row["error"])
            against = [each for each in trial.findings(kernels, "A2") if each.verdict in ("refused", "unverified")]
            counts["not listed" if against else "listed"] += 1
            for each in against[:1]:
                print(
                    "not listed:", operator, call, each.verdict, each.kernel, each.parameter, each.dtype, each.message
                )
    print(", ".join(f"{count:,} calls {name}" for name, count in counts.items()))
    sys.exit(counts["not listed"] > 0)


if __name__ == "__main__":
    main()
