"""Findings from Huawei's Triton compiler."""

from collections.abc import Iterator

from npu_notebook.checking.result import Finding, Unchecked
from npu_notebook.checking.run import Run
from npu_notebook.diagnostics.kernels.compiler import NAME

_DTYPE = "Give the kernel tensors of a dtype that the message lists, or cast the value inside it with `.to()`."
_OTHER = "Write this part in another way, or with torch's operators."
_LAST_STAGE = "Its last stage needs CANN, and did not run."


def of_kernels(run: Run) -> Iterator[Finding]:
    for each in run.kernels:
        if each.kind in ("overflow", "refused"):
            what = f"{NAME} cannot compile the kernel `{each.name}`. {each.what.rstrip('.')}."
            fix = each.fix or (_DTYPE if "support dtype" in each.what else _OTHER)
            yield Finding("blocker", "kernel", run.place_of(each.site), each.site.source, what, fix)


def not_compiled(run: Run) -> Iterator[Unchecked]:
    for why in dict.fromkeys(each.what for each in run.kernels if each.kind == "unknown"):
        places = dict.fromkeys(run.place_of(each.site) for each in run.kernels if each.what == why)
        yield Unchecked("kernels", f"These Triton kernels were not compiled. {why}", tuple(places), needed=True)
    if any(each.kind != "unknown" for each in run.kernels):
        passed = dict.fromkeys(each.name for each in run.kernels if each.kind == "passed")
        what = f"{NAME} compiled the Triton kernels. {_LAST_STAGE}" + " These passed the rest:" * bool(passed)
        yield Unchecked("kernels", what, operators=tuple(passed))
