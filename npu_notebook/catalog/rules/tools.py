"""Rules for torch.accelerator, the compilers, the profilers and C++ extensions."""

from npu_notebook.catalog.rules.rule import Porting, Rule, at, each

_PROFILER = (
    "Only the CPU's activity is recorded, so device times read 0. "
    "Use %%npu_profile for fallbacks and syncs. On a chip, torch.profiler records the NPU too where the code "
    "only writes a trace; in ported code, use torch_npu.profiler."
)
_EXTENSION = (
    "CUDA kernels cannot be built for Ascend. Look for a torch_npu.npu_* operator that does the same, or write the "
    "function with torch operators. For a kernel of your own, write it in Ascend C and bind it with "
    "torch_npu.utils.cpp_extension.NpuExtension."
)
_KERNEL = "A kernel for 'cuda' must be registered for 'npu', and works there only if it calls no CUDA code of its own."
_IF_CALL_NAMES_CUDA = Porting(reported="if_call_names_cuda")

RULES = [
    *each(
        "torch.accelerator",
        "current_stream device_index set_device_idx set_device_index synchronize",
        "translate",
        parameters=at(0, holds="index"),
    ),
    Rule(
        "torch.accelerator.get_device_capability",
        "translate",
        note="It raises on the NPU, as with torch_npu 2.13.",
        parameters=at(0, holds="index"),
    ),
    *each(
        "torch.accelerator",
        """get_memory_info max_memory_allocated max_memory_reserved memory_allocated memory_reserved memory_stats
        reset_accumulated_memory_stats reset_peak_memory_stats""",
        "translate",
        parameters=at(0, "device_index", "index"),
    ),
    Rule(
        "torch.random.fork_rng",
        "translate",
        parameters=at(0, "devices", "devices") + at(4, "device_type", "device_type", implied=True),
    ),
    Rule("torch.autograd.graph.save_on_cpu", "translate", parameters=at(1, "device_type", "device_type", implied=True)),
    Rule("torch.utils.checkpoint.set_device_states", "translate", parameters=at(None, "device_type", "device_type")),
    Rule(
        "torch.utils.checkpoint.DefaultDeviceType.set_device_type", "translate", parameters=at(0, holds="device_type")
    ),
    Rule("torch.futures.Future", "translate", parameters=at(None, "devices", "devices")),
    Rule(
        "torch.compile",
        "special",
        "approximate",
        "Inductor needs triton-ascend and a chip to compile for the NPU. Without them the captured graph runs eagerly.",
    ),
    # The porter reports the ProfilerActivity.CUDA among its arguments instead.
    Rule(
        "torch.profiler.profile",
        "special",
        "approximate",
        _PROFILER,
        at(None, "activities"),
        porting=Porting(reported="never"),
    ),
    Rule("torch.profiler.ProfilerActivity.CUDA", "keep", "approximate", _PROFILER),
    Rule("torch.profiler.profile.export_memory_timeline", "translate", parameters=at(1)),
    Rule(
        "torch.autograd.profiler.profile",
        "special",
        "approximate",
        _PROFILER,
        at(None, "use_device", "device_type"),
        porting=_IF_CALL_NAMES_CUDA,
    ),
    Rule(
        "torch.autograd.profiler.emit_nvtx",
        "special",
        "ignored",
        "This is for NVIDIA's profilers. Use torch_npu.profiler.",
        porting=Porting("remove"),
    ),
    Rule("torch.autograd.profiler_util.Kernel", "translate", parameters=at(1, holds="device_type")),
    *each(
        "torch.autograd.profiler",
        "FunctionEvent FunctionEvent.*",
        "keep",
        note="This only records what has already run.",
    ),
    *each(
        "torch.utils.cpp_extension",
        "load load_inline",
        "special",
        "unsupported",
        _EXTENSION,
        parameters=at(None, "with_cuda"),
        porting=Porting(reported="if_file_names_cuda"),
    ),
    Rule("torch.utils.cpp_extension.CUDAExtension", "refuse", "unsupported", _EXTENSION),
    *each(
        "torch.utils.cpp_extension",
        "include_paths library_paths",
        "translate",
        parameters=at(0, "device_type", "device_type"),
    ),
    *each("torch.library", "custom_op register_kernel", "keep", "approximate", _KERNEL, porting=_IF_CALL_NAMES_CUDA),
    Rule(
        "torch.library.CustomOpDef.register_kernel",
        "translate",
        "approximate",
        _KERNEL,
        at(0, "device_types", "devices"),
        patched_at="torch._library.custom_ops.CustomOpDef.register_kernel",
    ),
    Rule("torch.cpu.*", "keep", note="This is the CPU's own module, which ignores the device."),
    Rule("torch.multiprocessing.reductions.*", "keep", note="It rebuilds what another process sent."),
    Rule("torch.fx.*", "keep", note="A traced graph's calls are translated when it runs."),
]
