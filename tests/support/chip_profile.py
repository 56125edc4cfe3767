"""A made-up profile in the layout of torch_npu's: a product, its backward, a collective, and a sort on the AI CPU."""

import json

START = 1_736_408_883_000_000
HEAD = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Data Types\n"
BACKWARD = "autograd::engine::evaluate_function: MmBackward0"


def write_profile(folder, script="/jobs/train.py", rank=0, steps=1, stacks=True, pause=0):
    output = folder / f"host_{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (output.parent / f"profiler_info_{rank}.json").write_text("{}")
    with (output / "trace_view.json").open("w") as trace, (output / "kernel_details.csv").open("w") as table:
        table.write(HEAD)
        for step in range(steps):
            events, rows = one_step(step, script if stacks else None, pause)
            trace.write(("," if step else "[") + json.dumps(events)[1:-1])
            table.write(rows)
        trace.write("]")
    return output


def one_step(step, script, pause):
    events, rows, begin = [], [], START + 10_000 * step
    library = "/env/lib/python3.10/site-packages/torch/nn/modules/linear.py(114): forward;\r\n" * 12

    def span(name, thread, at, length, line=None, **details):
        stack = {"Call stack": f"{library}{script}({line}): step"} if script and line else {}
        event = {"ph": "X", "cat": "cpu_op", "name": name, "tid": thread, "ts": f"{begin + at}.000", "dur": length}
        events.append(event | {"args": stack | details})

    def kernel(kind, core, thread, launched, at, length, dtype="FLOAT"):
        flow = {"cat": "async_npu", "id": begin + at}
        events.append(flow | {"ph": "s", "tid": thread, "ts": f"{begin + launched}.500"})
        events.append(flow | {"ph": "f", "tid": 9, "ts": f"{begin + at}.001"})
        rows.append(f"{step},{kind}_{at},{kind},{core},{begin + at}.001\t,{length},{dtype}\n")

    span("aten::linear", 1, 0, 50, 2, **{"Sequence number": step, "Fwd thread id": 0})
    kernel("MatMulV2", "AI_CORE", 1, 10, 100, 300)
    span("aten::sort", 1, 60, 20, 3)
    kernel("Sort", "AI_CPU", 1, 70, 400, 100, "INT64")
    span("aten::relu", 1, 90, 5, 4)
    kernel("Relu", "AI_CPU", 1, 91, 500, 100)
    span(BACKWARD, 2, 100, 90, **{"Sequence number": -1})
    span("MmBackward0", 2, 101, 88, **{"Sequence number": step, "Fwd thread id": 1})
    span("aten::mm", 2, 110, 20)
    kernel("MatMulV2", "AI_CORE", 2, 120, 700 + pause, 600)
    kernel("hcom_allReduce_", "HCCL", 3, 130, 1000 + pause, 1000 - pause)
    return events, "".join(rows)
