"""The limits that no dtype table holds."""

from npu_notebook.catalog.conditions import (
    attention,
    documented,
    dtypes,
    fused_attention,
    paths,
    ranks,
    refused_arguments,
    reported,
)
from npu_notebook.catalog.conditions.condition import EVERY_OPERATOR, Condition, Effect, TensorInfo

CONDITIONS: tuple[Condition, ...] = (
    *dtypes.ROWS,
    *refused_arguments.ROWS,
    *attention.ROWS,
    *fused_attention.ROWS,
    *paths.ROWS,
    *ranks.ROWS,
    *documented.ROWS,
    *reported.ROWS,
)

__all__ = ["CONDITIONS", "EVERY_OPERATOR", "Condition", "Effect", "TensorInfo"]
