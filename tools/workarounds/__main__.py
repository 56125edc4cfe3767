"""Finds the routes that give the CPU's values for each call that an A2 does not take, and writes `routes.py`."""

import argparse
import collections
import json
import warnings
from pathlib import Path

import torch

from npu_notebook.substitutes.workarounds import engine
from npu_notebook.substitutes.workarounds import routes as shipped
from npu_notebook.substitutes.workarounds.calls import Call, operator_named
from npu_notebook.substitutes.workarounds.ways import WAYS
from tools.operator_table.isolation import Row, read_rows, run_isolated
from tools.workarounds import samples, trials

FOLDER = Path("build/workarounds")
ROUNDS = 3
"""A route may use operators that an earlier round found a route for."""


def harvest() -> samples.Found:
    from torch.testing._internal.common_methods_invocations import op_db

    infos = {f"{info.name}.{info.variant_test_name}": info for info in op_db}

    def save(name: str) -> Row:
        torch.manual_seed(0)
        torch.save(dict(samples.more() if name == "more" else samples.of_opinfo(infos[name])), FOLDER / f"{name}.pt")
        return {}

    run_isolated([*infos, "more"], FOLDER / "harvest.jsonl", save)
    return samples.saved_in(FOLDER)


def one_round(number: int, found: samples.Found, only: list[str]) -> dict[str, Row]:
    by_operator = collections.defaultdict(list)
    for (operator, _), calls in sorted(found.items()):
        by_operator[operator].append([Call(operator_named(operator), named) for named in calls.values()])

    def try_routes(operator: str) -> Row:
        trials.start()
        groups = by_operator[operator]
        groups.append([wide for group in groups if (wide := samples.in_nine_dimensions(group))])
        wanted = ([call for call in group if trials.needs_help(call)] for group in groups)
        return {
            engine.table_key(calls[0]): trials.routes_for(calls[:: max(len(calls) // (2 * samples.CALLS), 1)])
            for calls in wanted
            if calls
        }

    (path := FOLDER / f"round-{number}.jsonl").unlink(missing_ok=True)
    run_isolated([name for name in by_operator if not only or name[6:] in only], path, try_routes)
    rows = read_rows(path)
    print("Crashed:", ", ".join(crashed := [name for name in rows if "crashed" in rows[name]]) or "none")
    return {name: row for name, row in rows.items() if name not in crashed}


def write(rows: dict[str, Row], only: list[str]) -> None:
    routes = dict(shipped.ROUTES) if only else {}
    for operator, row in rows.items():
        lists = {way: ", ".join(sorted(each for each in row if way in row[each])) for way in (engine.HAND, *WAYS)}
        routes[operator.removeprefix("aten::")] = {way: listed for way, listed in lists.items() if listed}
    shipped.ROUTES.clear()  # for the next round's children
    shipped.ROUTES.update(sorted((name, each) for name, each in routes.items() if each))
    file, lines = (
        Path(shipped.__file__),
        (f"{json.dumps(name)}: {json.dumps(each)},\n" for name, each in shipped.ROUTES.items()),
    )
    file.write_text(f"{file.read_text().partition('{')[0]}{{\n{''.join(lines)}}}\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.workarounds", description=__doc__)
    parser.add_argument("only", nargs="*", help="only these overloads, such as fmax or add.Tensor")
    only = parser.parse_args().only
    FOLDER.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    found = harvest()
    write({}, only)
    for number in range(1 if only else ROUNDS):
        write(rows := one_round(number, found, only), only)
        pairs = [bool(routes) for row in rows.values() for routes in row.values()]
        print(f"Round {number + 1}: {sum(pairs):,} of {len(pairs):,} pairs of an operator and a signature have a route")


if __name__ == "__main__":
    main()
