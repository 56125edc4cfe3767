"""How long the quick commands take, relative to `import pandas`, which each of them once waited for."""

import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import ratio, show

PROJECT = Path(__file__).parents[1] / "tests" / "checking" / "gpt"


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def main(rounds=7):
    for command in (["--help"], ["scan", PROJECT], ["explain", "507015"], ["devices"]):
        show(command[0], ratio(python("-m", "npu_notebook", *command), python("-c", "import pandas"), rounds))


if __name__ == "__main__":
    main()
