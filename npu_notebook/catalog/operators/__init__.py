"""Which operators each torch_npu version has kernels for, and what to write in place of slow ones."""

from npu_notebook.catalog.operators.tables import Table, check_version, default_version, table_for, versions

__all__ = ["Table", "check_version", "default_version", "table_for", "versions"]


def short_name(operator: str) -> str:
    """`add`, for `aten::add.Tensor`."""
    return operator.partition("::")[2].partition(".")[0]
