"""Where torch_npu runs an operator: its table of kernels, joined with torch's dispatcher."""

import functools
from typing import Any, Literal

import torch

from npu_notebook.catalog.operators import Table, layouts

Support = Literal["native", "composite", "cpu_fallback", "no_kernel"]

# torch_npu has a kernel for the operator above these, so on the chip they are never reached.
_STAND_FOR_NATIVE = frozenset(
    {
        "_efficientzerotensor",
        "_fused_sdp_choice",
        "_scaled_dot_product_flash_attention_for_cpu",
        "_scaled_dot_product_flash_attention_for_cpu_backward",
        "_weight_norm_interface_backward",
        "_scaled_dot_product_fused_attention_overrideable",
        "_scaled_dot_product_fused_attention_overrideable_backward",
    }
)
# Views, and others that touch only sizes and strides. torch_npu registers them in C++, outside its table.
_METADATA = frozenset("_reshape_alias as_strided is_set_to unfold view view_as_complex view_as_real".split())
_COMPOSITES = ("CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def has_kernel(operator: str, key: str) -> bool:
    """Whether `aten::add.Tensor` has a kernel of its own for this dispatch key."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator, key)


@functools.cache
def operator_named(operator: str) -> Any:
    """`torch.ops.aten.add.Tensor` for `aten::add.Tensor`. None for a name that has a kernel but no schema."""
    namespace, _, overload = operator.partition("::")
    name, _, variant = overload.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name, None), variant or "default", None)


def support_of(operator: str, table: Table, on_chip: bool = False) -> Support:
    """`on_chip` says that the kernels now registered for the device are torch_npu's or a library's own."""
    namespace, _, name = operator.partition("::")
    if namespace == "aten":
        is_for_sparse = name in layouts.operators("coo") | layouts.operators("compressed")
        if any(name in each for each in (table.native, _STAND_FOR_NATIVE, _METADATA)) or (
            is_for_sparse and not any(has_kernel(operator, key) for key in ("CPU", *_COMPOSITES))
        ):
            return "native"
    elif has_kernel(operator, "PrivateUse1") or namespace in ("c10d", "profiler") or (on_chip and namespace == "npu"):
        return "native"
    if has_kernel(operator, "CompositeImplicitAutograd") or has_kernel(operator, "CompositeExplicitAutograd"):
        return "composite"
    if has_kernel(operator, "CompositeExplicitAutogradNonFunctional"):
        out = _out_overload(operator)
        return support_of(out, table, on_chip) if out else "composite"
    return "cpu_fallback" if has_kernel(operator, "CPU") else "no_kernel"


@functools.cache
def fallbacks(table: Table) -> list[str]:
    """Every aten operator that this torch_npu hands to the CPU."""
    operators = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    return [name for name in operators if name.startswith("aten::") and support_of(name, table) == "cpu_fallback"]


def _out_overload(operator: str) -> str | None:
    """The `out=` form that a structured operator is computed by."""
    name, _, overload = operator.partition(".")
    inputs = _inputs(torch._C._get_schema(name, overload))
    for schema in torch._C._jit_get_schemas_for_operator(name.removesuffix("_")):
        if any(argument.is_out for argument in schema.arguments) and _inputs(schema) == inputs:
            out = f"{schema.name}.{schema.overload_name}"
            return out if has_kernel(out, "CPU") else None
    return None


def _inputs(schema: torch.FunctionSchema) -> list[str]:
    return [str(argument.type) for argument in schema.arguments if not argument.is_out]


def takes_sparse(operator: str, layout: Literal["coo", "compressed"]) -> bool:
    """For any other operator, torch_npu raises."""
    is_composite = any(has_kernel(operator, key) for key in _COMPOSITES[:2])
    return is_composite or not operator.startswith("aten::") or operator[6:] in layouts.operators(layout)
