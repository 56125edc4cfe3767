"""Dtypes that a chip can hold but not compute with."""

from typing import Any

from npu_notebook.catalog.conditions.condition import EVERY_OPERATOR, FAMILIES, Condition
from npu_notebook.catalog.operators.advice import CAST_FLOAT8, WORKED_AROUND

_ERROR = (
    "call {kernel} failed, error code is 161002\n"
    "EZ1001: Tensor not implemented for {DTYPE}, should be in dtype support list."
)
_BFLOAT16: dict[str, Any] = {
    "effect": "refused",
    "what": "This chip cannot compute in bfloat16.",
    "fix": "Use float16 or float32. Cast a bfloat16 checkpoint on the CPU, before you move it.",
    "basis": ("docs", "report"),
    "link": "https://github.com/hiyouga/LlamaFactory/issues/7522",
    "families": ("first", "310P", "310B"),
    "always_raises": True,
}
_FLOAT8_DTYPES = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu")
_FLOAT8: dict[str, Any] = {
    "effect": "refused",
    "what": "Chips before the 950 can hold float8, but cannot cast it or compute with it.",
    "fix": CAST_FLOAT8,
    "basis": ("docs", "report"),
    "link": "https://github.com/Comfy-Org/ComfyUI/issues/14653",
    "families": FAMILIES,
}
_COMPLEX: dict[str, Any] = {
    "effect": "refused",
    "basis": ("docs", "source", "report"),
    "families": ("A2",),
    "always_raises": True,
}


def _computing_and_casting(name: str, dtypes: tuple[str, ...], facts: dict[str, Any]) -> tuple[Condition, ...]:
    """A copy that keeps the dtype only moves bytes, so it works."""
    tensor = f'x = torch.ones(2).to(torch.{dtypes[0]}).to("npu")\n'
    cast_error = _ERROR.replace("{kernel}", "aclnnCast")
    return (
        Condition(
            name,
            (EVERY_OPERATOR,),
            dtypes=dtypes,
            example=f"{tensor}torch.cat([x, x])",
            error=_ERROR.replace("{kernel}", "{operator}"),
            **facts,
        ),
        Condition(
            f"{name}-cast",
            ("_to_copy",),
            test=lambda self, dtype: dtype not in (None, self.dtype),
            dtypes=dtypes,
            example=f"{tensor}x.float()",
            error=cast_error,
            **facts,
        ),
        Condition(
            f"{name}-copy",
            ("copy_",),
            test=lambda self, src: self.dtype != src.dtype,
            dtypes=dtypes,
            example=f'{tensor}torch.ones(2, device="npu").copy_(x)',
            error=cast_error,
            **facts,
        ),
    )


ROWS = (
    *_computing_and_casting("bfloat16", ("bfloat16",), _BFLOAT16),
    *_computing_and_casting("float8", _FLOAT8_DTYPES, _FLOAT8),
    Condition(
        "complex64-index",
        ("index",),
        dtypes=("complex64",),
        what="The chip refuses to index a complex64 tensor with a tensor.",
        fix=WORKED_AROUND,
        example='torch.ones(2, dtype=torch.complex64).to("npu")[torch.tensor([0])]',
        link="https://github.com/vllm-project/vllm-omni/issues/4911",
        error=_ERROR.replace("{kernel}", "aclnnIndex"),
        **_COMPLEX,
    ),
    Condition(
        "complex128-gather",
        ("gather",),
        dtypes=("complex128",),
        what="The chip refuses gather with complex128.",
        fix=WORKED_AROUND,
        example='torch.ones(2, dtype=torch.complex128).to("npu").gather(0, torch.tensor([0], device="npu"))',
        link="https://github.com/vllm-project/vllm-omni/issues/6571",
        error=_ERROR.replace("{kernel}", "aclnnGather"),
        **_COMPLEX,
    ),
    Condition(
        "complex-ones",  # The table has no rows for calls without a tensor.
        ("ones",),
        effect="refused",
        test=lambda dtype: dtype in ("complex64", "complex128"),
        what="The chip refuses torch.ones with a complex dtype.",
        fix=WORKED_AROUND,
        example='torch.ones(2, dtype=torch.complex64, device="npu")',
        basis=("docs", "source"),
        link="https://github.com/hicann/ops-math",
        error=_ERROR.replace("{kernel}", "aclnnInplaceOne").replace("{DTYPE}", "a complex dtype"),
    ),
)
