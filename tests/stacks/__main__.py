"""Runs each stack on the emulator: unedited under the transfer, and then ported, without it."""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.stacks.environment import ROOT, prepare
from tests.stacks.table import RESULTS, STACKS

HERE = Path(__file__).parent
SECONDS = 900
# No telemetry, update checks or installs. timm and trl fetch one small model and one tokenizer from Hugging Face.
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "disabled",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


class Trial:
    def __init__(self, stack, python, repositories, folder):
        self.stack, self.python, self.folder = stack, python, folder
        self.checkout = repositories / stack.name.partition("/")[2] if stack.is_repository else None
        paths = [ROOT, self.checkout / stack.source] if self.checkout else [ROOT]
        self.variables = {
            **os.environ,
            **QUIET,
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "YOLO_CONFIG_DIR": str(folder),
        }

    def run(self, *command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=SECONDS,
        )

    def version(self):
        if self.checkout:
            return self.run("git", "-C", self.checkout, "rev-parse", "--short=10", "HEAD").stdout.strip()
        asking = f"import importlib.metadata as m; print(m.version({self.stack.name!r}))"
        return self.run(self.python, "-c", asking).stdout.strip()

    def failure_of(self, program, *options):
        """The output, unless the program ended well and each of its DEVICE lines names only the NPU."""
        done = self.run(
            self.python, "-m", "npu_notebook", "run", "--backend", "emulator", "--devices", "2", *options, program
        )
        lines = re.findall(r"DEVICE .*", done.stdout)
        on_npu = lines and all("npu" in line and not re.search("cpu|cuda", line) for line in lines)
        return "" if done.returncode == 0 and on_npu else done.stdout or "no output"

    def compared(self, program):
        """`same`, or what `check` says in its place."""
        shutil.copytree(program.parent, self.folder / "project", ignore=lambda _, names: set(names) - {program.name})
        options = ["--backend", "emulator", "--devices", "2", "--no-port", "--report", "check.json"]
        self.run(
            self.python, "-m", "npu_notebook", "check", *options, "--project", "project", f"project/{program.name}"
        )
        report = json.loads((self.folder / "check.json").read_text())
        reasons = [each["what"] for each in report["unchecked"] if each["name"] == "results"]
        reasons += [each["what"] for each in report["findings"] if each["severity"] == "blocker"]
        return "same" if report["results"] == "same" else f"{report['results']}: {' '.join(reasons)[:400]}"

    def result(self):
        """What was seen, and the output of the run if that is not what the table expects."""
        program, report = HERE / "programs" / self.stack.program, self.folder / "calls.csv"
        result = {"version": self.version(), "works": "fails", "refused": []}
        if failure := self.failure_of(program, "--report", report):
            return result, failure
        with report.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        if self.stack.calls and not any(row["api"] == self.stack.calls for row in rows):
            return result, f"{self.stack.calls} was not called"
        result["refused"] = sorted(
            {
                f"{row['api']} {row['before']}".strip()
                for row in rows
                if row["status"] == "unsupported" or row["after"] == "host"
            }
        )
        result["results"] = self.compared(program)
        if self.stack.is_repository:
            return {**result, "works": "transfer"}, ""
        self.run(self.python, "-m", "npu_notebook", "port", program, "--out", "ported")
        failure = self.failure_of(self.folder / "ported" / program.name, "--no-transfer")
        result["works"] = "transfer" if failure else "natively"
        if failure and self.stack.needs_transfer:
            print(f"  without the transfer: {last_word(failure)}")
            return result, ""
        return result, failure or (self.stack.needs_transfer and "It no longer needs the transfer.")


def last_word(output):
    return ["", *re.findall(r"\w*(?:Error|Exception): .*|DEVICE .*cpu.*", output)][-1][:200]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stacks", description=__doc__)
    parser.add_argument("environment", help="an environment to reuse as it is, or a Python to make one with")
    parser.add_argument("names", nargs="*", help="only these stacks")
    parser.add_argument("--repositories", type=Path, help="a folder with checkouts of the research repositories")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {stack.name for stack in STACKS}:
        parser.error(f"no such stack: {', '.join(sorted(unknown))}")
    python, failed = prepare(options.environment), []
    for stack in STACKS:
        if options.names and stack.name not in options.names:
            continue
        if stack.is_repository and not options.repositories:
            print(f"{stack.name}: not run, because no folder of repositories was given")
            continue
        before = sum(os.times()[2:4])
        with tempfile.TemporaryDirectory() as folder:
            result, surprise = Trial(stack, python, (options.repositories or HERE).absolute(), Path(folder)).result()
        print(f"{stack.name}: {result}, {sum(os.times()[2:4]) - before:.0f} CPU seconds", flush=True)
        if surprise:
            failed.append(stack.name)
            result["why"] = last_word(surprise)
            print(surprise[-3000:], flush=True)
        recorded = json.loads(RESULTS.read_text())
        recorded["stacks"][stack.name] = result
        RESULTS.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
    return f"Not as expected: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
