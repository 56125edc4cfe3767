"""Rules for the names in torch.cuda."""

from typing import Any

from npu_notebook.catalog.chips import CAPABILITY_WITH_BFLOAT16, CAPABILITY_WITHOUT_BFLOAT16
from npu_notebook.catalog.rules.rule import Porting, Rule, Status, at, each

TENSOR_TYPES = {
    "BFloat16": "bfloat16",
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "Int": "int32",
    "Long": "int64",
    "Short": "int16",
}
"""The dtype of each legacy class, such as torch.cuda.FloatTensor."""

_JITERATOR = (
    "The function that it makes is CUDA source, and calling that raises. Write it with torch operators, or as an "
    "Ascend C operator."
)
_NPU, _ACCELERATOR = "torch.npu.{}", "torch.accelerator.{}"
_FIRST, _SECOND = at(0, holds="index"), at(1, holds="index")
_SMI = "torch_npu has no such query. Run `npu-smi info`, or %npu_devices --live."
_GRAPHS = "Becomes an ACL graph (torch.npu.NPUGraph), which cannot capture every operator that a CUDA graph can."
_CAPABILITY = (
    f"Ascend has no compute capability, and torch_npu gives None. The transfer returns {CAPABILITY_WITH_BFLOAT16} on "
    f"a chip with bfloat16, and otherwise {CAPABILITY_WITHOUT_BFLOAT16}. In ported code, use "
    "torch.npu.is_bf16_supported()."
)
_HANDLE = "It is the NPU's handle (npu_stream or npu_event), which means nothing to CUDA code."
_MARKERS = "NVTX markers are for NVIDIA's profilers. On Ascend, use torch_npu.npu.mstx."
_PROFILERS = "This is for NVIDIA's profilers. Use torch_npu.profiler."
_REMOVE = Porting("remove")


def _same_name(names: str, status: Status = "exact", note: str = "", **more: Any) -> list[Rule]:
    return each("torch.cuda", names, "redirect", status, note, target=_NPU, **more)


def _refused(names: str, note: str) -> list[Rule]:
    return each("torch.cuda", names, "refuse", "unsupported", note)


RULES = [
    # Devices
    *_same_name("is_available", portable=_ACCELERATOR, for_native=False, porting=Porting(checks_for_cuda=True)),
    *_same_name("device_count", portable=_ACCELERATOR, for_native=0),
    *_same_name("is_initialized", for_native=False),
    *_same_name("init device_of ipc_collect current_blas_handle get_sync_debug_mode set_sync_debug_mode"),
    Rule("torch.cuda._sleep", "answer", "ignored", "It only keeps a GPU busy."),
    *_same_name("current_device", portable="torch.accelerator.current_device_index"),
    *_same_name("set_device", parameters=_FIRST, portable="torch.accelerator.set_device_index"),
    *_same_name("synchronize", parameters=_FIRST, portable=_ACCELERATOR),
    *_same_name("device utilization", parameters=_FIRST),
    *each("torch.cuda", "get_device_name mem_get_info", "special", parameters=_FIRST, target=_NPU),
    *_same_name("can_device_access_peer", parameters=_FIRST + at(1, "peer_device", "index")),
    Rule("torch.cuda.is_bf16_supported", "special", target="torch.npu.is_bf16_supported", for_native=False),
    Rule(
        "torch.cuda.get_device_capability", "special", "approximate", _CAPABILITY, _FIRST, porting=Porting("capability")
    ),
    Rule(
        "torch.cuda.get_device_properties",
        "special",
        "approximate",
        "major and minor follow get_device_capability(); the other CUDA-only fields are None.",
        _FIRST,
        "torch.npu.get_device_properties",
    ),
    Rule(
        "torch.cuda.is_tf32_supported",
        "special",
        "approximate",
        "The result follows from get_device_capability(). Ascend's counterpart of TF32 is HF32.",
        for_native=False,
    ),
    Rule("torch.cuda.get_arch_list", "answer", "ignored", "Ascend has no CUDA architectures.", answer=[]),
    Rule("torch.cuda.get_gencode_flags", "answer", "ignored", "Ascend has no NVCC flags.", answer=""),
    *_refused("clock_rate memory_usage power_draw temperature", _SMI),
    *_refused(
        "GreenContext check_error cudart current_solver_handle",
        "This is part of CUDA's own runtime. Use torch.npu, or CANN's ACL interface.",
    ),
    *each(
        "torch.cuda",
        "AcceleratorError CudaError DeferredCudaCallError cudaStatus has_half has_magma",
        "keep",
        "ignored",
        "This name is not changed, and says nothing about the NPU.",
    ),
    *each(
        "torch.cuda",
        "amp graph_annotations graphs jiterator memory nccl nvtx profiler random sparse streams tunable",
        "keep",
        note="This is a module. Each name in it has its own rule.",
    ),
    # Random numbers. torch.manual_seed and its like seed every kind of device by name, so CUDA's turn is skipped.
    *_same_name("manual_seed manual_seed_all seed seed_all", for_native=None),
    *_same_name("initial_seed get_rng_state_all set_rng_state_all"),
    *_same_name("get_rng_state", parameters=_FIRST),
    *_same_name("set_rng_state", parameters=_SECOND),
    Rule("torch.cuda.default_generators", "special", target="torch.npu.default_generators"),
    # Streams and events
    *_same_name("stream"),
    *_same_name("StreamContext", parameters=at(0, "stream")),  # passed by position, since torch_npu says stream_ctx
    *_same_name("Event", drops=("external",)),
    *_same_name("set_stream", portable=_ACCELERATOR),
    *_same_name("current_stream", parameters=_FIRST, portable=_ACCELERATOR),
    *_same_name("Stream default_stream", parameters=_FIRST),
    *each("torch.cuda", "Event.cuda_event Stream.cuda_stream", "special", "approximate", _HANDLE),
    Rule(
        "torch.cuda.Stream.priority_range",
        "special",
        "approximate",
        "torch_npu does not support this call. The transfer returns (0, 0), which means that there is only one "
        "priority.",
        answer=(0, 0),
    ),
    *_refused(
        "ExternalStream get_stream_from_external",
        "A CUDA stream's handle means nothing on Ascend. Use torch.npu.Stream or torch.npu.ExternalStream.",
    ),
    # Graphs
    *_same_name("graph graph_pool_handle make_graphed_callables", "approximate", _GRAPHS),
    *_same_name("is_current_stream_capturing", for_native=False),
    Rule("torch.cuda.CUDAGraph", "redirect", "approximate", _GRAPHS, target="torch.npu.NPUGraph"),
    *_refused(
        "export_dot export_graph_data", "It dumps a CUDA graph's nodes. Use torch_npu.profiler to see a graph run."
    ),
    *each(
        "torch.cuda.graphs",
        " ".join(
            f"register_graph_{moment}_hook"
            for moment in "capture_end capture_start destroy instantiate replay_end replay_start".split()
        ),
        "translate",
        "approximate",
        "The hook is for CUDA's graphs, and is never called for the NPU's.",
    ),
    # Memory
    *_same_name("empty_cache", portable=_ACCELERATOR),
    *_same_name(
        """max_memory_allocated max_memory_reserved memory_allocated memory_reserved memory_stats
        reset_accumulated_memory_stats reset_peak_memory_stats""",
        parameters=_FIRST,
        portable=_ACCELERATOR,
    ),
    *_same_name(
        """get_per_process_memory_fraction max_memory_cached memory_cached memory_stats_as_nested_dict
        memory_summary reset_max_memory_allocated reset_max_memory_cached""",
        parameters=_FIRST,
    ),
    *_same_name("caching_allocator_alloc set_per_process_memory_fraction use_mem_pool", parameters=_SECOND),
    *_same_name(
        """MemPool caching_allocator_delete get_allocator_backend host_memory_stats host_memory_stats_as_nested_dict
        memory_snapshot reset_accumulated_host_memory_stats reset_peak_host_memory_stats"""
    ),
    *_same_name("memory._record_memory_history memory._dump_snapshot", parameters=at(None, holds="index")),
    *_same_name("memory._snapshot", parameters=_FIRST),
    Rule("torch.cuda.device_memory_used", "special", "exact", "Total minus free, from mem_get_info().", _FIRST),
    Rule("torch.cuda.list_gpu_processes", "answer", "approximate", _SMI, _FIRST, answer="See `npu-smi info`."),
    *_refused("MemPoolContext", "Choose the pool with torch.cuda.use_mem_pool()."),
    *_refused(
        "CUDAPluggableAllocator change_current_allocator",
        "An allocator built for CUDA cannot serve an NPU. Build it for torch.npu.NPUPluggableAllocator.",
    ),
    *_refused(
        "caching_allocator_disabled caching_allocator_enable",
        "torch_npu cannot switch its cache while running. Set PYTORCH_NO_NPU_MEMORY_CACHING=1 before it starts.",
    ),
    Rule("torch.cuda.OutOfMemoryError", "keep", note="The NPU raises it too.", portable="torch.OutOfMemoryError"),
    # Legacy types
    *each("torch.cuda", " ".join(f"{kind}Tensor" for kind in TENSOR_TYPES), "special", target=_NPU),
    *each("torch.cuda", " ".join(f"{kind}Storage" for kind in TENSOR_TYPES), "special", target=_NPU),
    *_refused("ComplexDoubleStorage ComplexFloatStorage", "Use torch.UntypedStorage(size, device='npu')."),
    Rule("torch.cuda.sparse.*", "refuse", "unsupported", "Use torch.sparse_coo_tensor(..., device='npu')."),
    # Tools
    *each("torch.cuda.nvtx", "mark range_end", "answer", "ignored", _MARKERS, porting=_REMOVE),
    *each(
        "torch.cuda.nvtx", "range_pop range_push range_start", "answer", "ignored", _MARKERS, answer=0, porting=_REMOVE
    ),
    Rule("torch.cuda.nvtx.range", "special", "ignored", _MARKERS, porting=_REMOVE),
    *each("torch.cuda.profiler", "start stop", "answer", "ignored", _PROFILERS, porting=_REMOVE),
    Rule("torch.cuda.profiler.profile", "special", "ignored", _PROFILERS, porting=_REMOVE),
    Rule("torch.cuda.tunable.*", "answer", "ignored", "TunableOp tunes CUDA's and ROCm's matrix kernels only."),
    Rule("torch.cuda.nccl.*", "refuse", "unsupported", "Use torch.distributed with the hccl backend."),
    Rule(
        "torch.cuda.nccl.version", "answer", "approximate", "There is no NCCL: HCCL takes its place.", answer=(0, 0, 0)
    ),
    Rule("torch.cuda.nccl.is_available", "answer", "approximate", "Use torch.distributed with hccl.", answer=False),
    Rule("torch.cuda.comm.*", "keep", note="The same functions as torch.nn.parallel.comm."),
    Rule("torch.cuda.gds.*", "refuse", "unsupported", "GPUDirect Storage is NVIDIA's. Use torch.load and torch.save."),
    # Libraries make such functions when they are imported, also where there is no GPU. Only a call needs CUDA.
    Rule(
        "torch.cuda.jiterator._create_jit_fn",
        "refuse",
        "unsupported",
        _JITERATOR,
        patched_at="torch.cuda.jiterator._JittedFunction.__call__",
    ),
    Rule("torch.cuda.jiterator._create_multi_output_jit_fn", "keep", "unsupported", _JITERATOR),
]
