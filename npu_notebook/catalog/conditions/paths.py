"""Calls that torch_npu lists as its own, but sends to the host or to the chip's slow AI CPU."""

from npu_notebook.catalog.conditions.condition import FAMILIES, PLUGIN, Condition, TensorInfo
from npu_notebook.catalog.operators.advice import WORKED_AROUND

_KERNELS = f"{PLUGIN}op_plugin/ops/opapi/"
_INDEX = "https://github.com/hicann/ops-nn/blob/eec594f3/index/index/op_api/aclnn_index.cpp"
_X = 'x = torch.ones(4, 4, device="npu")\n'


def _has_a_mask(indices: list[TensorInfo | None]) -> bool:
    return any(index.dtype == "bool" for index in indices if index)


def _needs_broadcasting(indices: list[TensorInfo | None]) -> bool:
    return len({index.shape for index in indices if index}) > 1


ROWS = (
    Condition(
        "sparse-product",
        ("_sparse_mm.default", "mm.default", "addmm.default"),
        "refused",
        sparse=True,
        what="torch_npu has no product of a sparse matrix.",
        fix=WORKED_AROUND,
        example=f'{_X}torch.sparse.mm(torch.eye(4).to_sparse().to("npu"), x)',
        basis=("wheel",),
        families=FAMILIES,
        error="{operator} has no kernel for sparse tensors\nERR01007 OPS feature not supported",
    ),
    Condition(
        "scatter-reduce-on-the-host",
        ("scatter_reduce",),
        "host",
        test=lambda self, reduce, include_self: not (include_self and reduce == "sum" and self.dtype == "float32"),
        what="torch_npu computes scatter_reduce on the CPU, unless it is a float32 sum that includes self.",
        fix=WORKED_AROUND,
        example=f'{_X}x.scatter_reduce(0, x.long(), x, "amax")',
        basis=("wheel",),
        link=f"{_KERNELS}ScatterReduceKernelNpuOpApi.cpp",
        families=FAMILIES,
    ),
    Condition(
        "std-with-a-fractional-correction",
        ("std.correction", "std.correction_out"),
        "host",
        test=lambda correction: correction is not None and correction % 1 != 0,
        what="torch_npu computes std on the CPU where the correction is not a whole number.",
        fix="For n values, write `x.std(correction=0) * (n / (n - correction)) ** 0.5`.",
        example=f"{_X}x.std(correction=0.5)",
        basis=("wheel",),
        link=f"{_KERNELS}StdKernelNpuOpApi.cpp",
    ),
    Condition(
        "index-with-broadcast-indices",
        ("index.Tensor",),
        "slow",
        test=lambda indices: _needs_broadcasting(indices) and not _has_a_mask(indices),
        what="Indexing with tensors of different shapes runs on the AI CPU, which is much slower than the AI Cores.",
        fix="Give the indices one shape first: `x[torch.broadcast_tensors(rows, columns)]`.",
        example=f'{_X}rows = torch.arange(2, device="npu")\nx[rows[:, None], rows]',
        basis=("source",),
        link=_INDEX,
    ),
    Condition(
        "assignment-through-a-mask",
        ("index_put", "_index_put_impl"),
        "slow",
        test=_has_a_mask,
        what="Assigning through a bool mask runs on the chip's AI CPU, which is much slower than its AI Cores.",
        fix="For one value and a mask of x's shape, write `x.masked_fill_(mask, value)`.",
        example=f"{_X}x[x > 0] = 2",
        basis=("source",),
    ),
    Condition(
        "assignment-through-broadcast-indices",
        ("index_put", "_index_put_impl"),
        "slow",
        test=_needs_broadcasting,
        what="Assigning through indices of different shapes runs on the chip's AI CPU, which is much slower than its "
        "AI Cores.",
        fix="Give the indices one shape first: `x.index_put_(torch.broadcast_tensors(rows, columns), values)`.",
        example=f'{_X}rows = torch.arange(2, device="npu")\nx[rows[:, None], rows] = 2',
        basis=("source",),
    ),
)
