"""Runs where `triton` is triton-ascend, and imports nothing of ours. Each line of input is a kernel to compile.

The request is what `packing.py` makes. The answer has a `kind`: `passed`, `overflow`, `refused` or `unknown`.
"""

import functools
import importlib
import json
import os
import re
import signal
import sys
import tempfile
import types
from typing import Any

_SECONDS = 120
_OVERFLOW = re.compile(r"(\w+) overflow, requires ([0-9]+) bits while ([0-9]+) bits")
_LAST_STAGE = "Failed to compile BiShengLIR to binary"


class _Unpacker:
    def __init__(self, functions: list[dict[str, Any]]) -> None:
        self._functions, self._made = functions, dict[int, Any]()

    def value(self, packed: dict[str, Any]) -> Any:
        import triton.language as tl

        ((kind, content),) = packed.items()
        makers: dict[str, Any] = {
            "plain": lambda each: each,
            "constexpr": lambda each: tl.constexpr(self.value(each)),
            "tuple": lambda each: tuple(map(self.value, each)),
            "dtype": tl.dtype,
            "import": lambda each: functools.reduce(getattr, each[1:], importlib.import_module(each[0])),
            "namespace": lambda each: _module({name: self.value(item) for name, item in each.items()}),
            "function": self.function,
        }
        return makers[kind](content)

    def function(self, number: int) -> Any:
        import triton

        if number not in self._made:
            packed = self._functions[number]
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".py", delete=False) as file:
                file.write(packed["source"])
            names = {"__name__": "kernels", **{name: self.value(each) for name, each in packed["names"].items()}}
            exec(compile(packed["source"], file.name, "exec", dont_inherit=True), names)
            self._made[number] = triton.jit(names[packed["name"]])
        return self._made[number]


def _module(names: dict[str, Any]) -> types.ModuleType:
    vars(module := types.ModuleType("helpers")).update(names)
    return module


def answer(request: dict[str, Any]) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler.errors import CompilationError, MLIRCompilationError

    try:
        unpacker = _Unpacker(request["functions"])
        constants = {name: unpacker.value(each) for name, each in request["constants"].items()}
        source = triton.compiler.ASTSource(unpacker.function(0), request["signature"], constants)
        triton.compile(source, target=GPUTarget("npu", request["chip"], 0))
    except MLIRCompilationError as error:
        if found := _OVERFLOW.search(text := str(error)):
            return {"kind": "overflow", "buffer": found[1], "needs": int(found[2]) // 8, "has": int(found[3]) // 8}
        if _LAST_STAGE not in text or "Cannot find bisheng" not in text:
            return {"kind": "refused", "text": next(iter(re.findall(r"error: (.*)", text)), text.strip()[:300])}
    except CompilationError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        text = str(getattr(cause, "error_message", None) or cause).strip().rpartition("\n")[2]
        return {"kind": "refused", "text": text, "line": getattr(error.node, "lineno", 1)}
    except Exception as error:
        return {"kind": "unknown", "text": f"{type(error).__name__}: {error}"}
    return {"kind": "passed"}


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        signal.alarm(_SECONDS)
        print(json.dumps(answer(json.loads(line))), file=answers, flush=True)
        signal.alarm(0)
