"""Arguments that torch takes and torch_npu does not."""

from typing import Any

from npu_notebook.catalog.conditions.condition import FAMILIES, Condition

_WHEEL: dict[str, Any] = {"effect": "refused", "basis": ("wheel",), "families": FAMILIES, "host_helps": False}
_WEIGHT = 'weight = torch.ones(2, device="npu").requires_grad_()\n'

ROWS = (
    Condition(
        "empty-in-channels-last",
        ("empty.memory_format",),
        test=lambda memory_format: memory_format in ("channels_last", "channels_last_3d"),
        what="torch_npu cannot create a tensor in channels_last.",
        fix="Leave out memory_format.",
        example='torch.empty(1, 2, 2, 2, device="npu", memory_format=torch.channels_last)',
        error="Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor\n"
        "ERR01007 OPS feature not supported",
        **_WHEEL,
    ),
    Condition(
        "unpooling-without-indices",
        ("max_unpool2d",),
        "unverified",
        what="By default torch_npu's max_pool2d returns an int8 mask of another shape in place of its indices, and "
        "max_unpool2d cannot use that.",
        fix="Call torch_npu.npu.use_compatible_impl(True) first, where your version has it, or pool on the CPU.",
        example='F.max_unpool2d(*F.max_pool2d(torch.ones(1, 1, 2, 2, device="npu"), 2, return_indices=True), 2)',
        basis=("wheel",),
    ),
    Condition(
        "fused-optimizer-options",
        ("npu::NpuFusedOptimizer.__init__",),
        test=lambda unknown: unknown,
        what="torch_npu's fused optimizers lack torch's newer options, such as foreach, fused and maximize.",
        fix="Leave these out, or use torch's own optimizer.",
        example=f"{_WEIGHT}torch_npu.optim.NpuFusedAdamW([weight], foreach=True)",
        error="__init__() got an unexpected keyword argument",
        error_type=TypeError,
        **_WHEEL,
    ),
    Condition(
        "fused-optimizer-dtype",
        ("npu::NpuFusedOptimizer.step",),
        test=lambda params: any(each.dtype not in ("float32", "float16") for each in params),
        what="torch_npu's fused optimizers take only float32 and float16 parameters.",
        fix="Use torch's own optimizer.",
        example='weight = torch.ones(2).bfloat16().to("npu").requires_grad_()\n'
        "weight.grad = weight.detach().clone()\ntorch_npu.optim.NpuFusedAdamW([weight]).step()",
        error="Fused optimizer's parameters must be either float32 or float16",
        error_type=TypeError,
        **_WHEEL,
    ),
    Condition(
        "fused-optimizer-set-to-none",
        ("npu::NpuFusedOptimizer.zero_grad",),
        test=lambda set_to_none: set_to_none,
        what="torch_npu's fused optimizers cannot set gradients to None.",
        fix="Call zero_grad() with no argument.",
        example=f"{_WEIGHT}torch_npu.optim.NpuFusedSGD([weight], lr=0.1).zero_grad(set_to_none=True)",
        error="set_to_none is not supported in fused optimizers",
        error_type=ValueError,
        **_WHEEL,
    ),
    Condition(
        "custom-autocast-device-type",
        ("npu::custom_fwd", "npu::custom_bwd"),
        test=lambda device_type: device_type is not None,
        what="torch.npu.amp.custom_fwd and custom_bwd have no device_type.",
        fix="Leave it out, or use the functions of torch.amp.",
        example='torch.npu.amp.custom_fwd(device_type="npu")',
        error="got an unexpected keyword argument 'device_type'",
        error_type=TypeError,
        **_WHEEL,
    ),
)
