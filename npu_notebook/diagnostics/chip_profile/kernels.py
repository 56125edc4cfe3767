"""`kernel_details.csv`, which has a row for each kernel that ran. Its columns differ between versions."""

from decimal import Decimal, InvalidOperation
from pathlib import Path

import pandas

from npu_notebook.diagnostics.chip_profile.trace import Origin
from npu_notebook.errors import InputError

FILE = "kernel_details.csv"
_NEEDED = ("Name", "Start Time(us)", "Duration(us)")
_OPTIONAL = ("Type", "Accelerator Core", "Input Data Types", "Step Id")


def read(path: Path) -> pandas.DataFrame:
    """`start` is in nanoseconds, since a float cannot hold these times."""
    try:
        table = pandas.read_csv(
            path, usecols=lambda name: name in (*_NEEDED, *_OPTIONAL), dtype=str, encoding="utf-8-sig"
        )
        names, starts, durations = (table[name] for name in _NEEDED)
        table = table.reindex(columns=_OPTIONAL).astype(object)
        start = pandas.Series([int(Decimal(each.strip()) * 1000) for each in starts.fillna("?")], dtype="int64")
        seconds = durations.astype(float).fillna(0) / 1e6
    except (OSError, KeyError, ValueError, InvalidOperation) as error:
        raise InputError(f"{path} cannot be read ({error!r}). Give it as the profiler wrote it.") from None
    columns = {
        "kernel": table["Type"].fillna(names.str.replace(r"[_0-9]+$", "", regex=True)).fillna(""),
        "core": table["Accelerator Core"].fillna(""),
        "dtype": table["Input Data Types"].fillna("").str.partition(";").get(0, ""),
        "step": table["Step Id"],
    }
    return pandas.DataFrame({**columns, "start": start, "seconds": seconds})


def with_origins(kernels: pandas.DataFrame, origins: list[Origin]) -> pandas.DataFrame:
    joined = pandas.concat([kernels, pandas.DataFrame(origins, columns=Origin._fields)], axis=1)
    is_collective = joined["core"].isin(["HCCL", "COMMUNICATION"]) | joined["kernel"].str.lower().str.startswith(
        "hcom_"
    )
    return joined.assign(phase=joined["phase"].mask(is_collective, "communication")).astype({"line": "Int64"})
