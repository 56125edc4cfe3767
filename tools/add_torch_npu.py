"""Adds torch_npu wheels to `support.json`. It reads one YAML file from each, and runs none of their code.

pip download --no-deps --dest wheels torch-npu==2.14.0
python -m tools.add_torch_npu wheels/*.whl
"""

import argparse
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from npu_notebook.catalog.operators.tables import FORMAT, SUPPORT_FILE, YAML_IN_WHEEL, native_operators

SOURCE = f"Operator names from {YAML_IN_WHEEL} in the torch_npu wheels (Huawei, BSD-3-Clause)."


def read_wheel(path: Path) -> tuple[str, frozenset[str]]:
    with zipfile.ZipFile(path) as wheel:
        return str(parse_wheel_filename(path.name)[1]), native_operators(wheel.read(YAML_IN_WHEEL).decode())


def load(path: Path) -> dict[str, frozenset[str]]:
    if not path.exists():
        return {}
    support = json.loads(path.read_text(encoding="utf-8"))
    return {version: frozenset(support["everywhere"] + own) for version, own in support["versions"].items()}


def dump(tables: Mapping[str, frozenset[str]]) -> str:
    """What all versions share is stored once, and each version takes one line."""
    everywhere = frozenset.intersection(*tables.values())
    own = (
        f'  "{version}": {json.dumps(sorted(tables[version] - everywhere))}' for version in sorted(tables, key=Version)
    )
    fields = {"format": FORMAT, "source": SOURCE, "everywhere": sorted(everywhere)}
    head = "".join(f' "{name}": {json.dumps(value)},\n' for name, value in fields.items())
    return "{\n" + head + ' "versions": {\n' + ",\n".join(own) + "\n }\n}\n"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--into", type=Path, default=SUPPORT_FILE, help="the file to add to")
    options = parser.parse_args(arguments)
    tables = load(options.into)
    for path in options.wheels:
        try:
            version, tables[version] = read_wheel(path)
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            parser.error(f"{path} is not a torch_npu wheel that lists its operators: {error}")
        print(f"torch_npu {version}: {len(tables[version])} operators")
    options.into.write_text(dump(tables), encoding="utf-8")


if __name__ == "__main__":
    main()
