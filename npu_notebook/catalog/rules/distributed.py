"""Rules for DataParallel and torch.distributed."""

from npu_notebook.catalog.rules.rule import Porting, Rule, at, each

_DEVICE_ID = at(None, "device_id")
_REPLICAS = at(1, "device_ids", "devices") + at(2, "output_device", "index")
_DATA_PARALLEL = "torch_npu's documentation lists DataParallel as unsupported. Prefer DistributedDataParallel."
_UNBOUND = "On plain torch_npu leave device_id out: with it, gloo groups and a mesh's subgroups cannot be made."
_INSIDE = "Its devices are already translated by its class."
_AVERAGE = (
    "torch_npu cannot average integers. They are summed and then divided, so an asynchronous call waits. "
    "In ported code, reduce with SUM and divide."
)
REDUCTIONS = """
    _reduce_scatter_base allreduce allreduce_coalesced reduce reduce_scatter reduce_scatter_single
    reduce_scatter_single_coalesced reduce_scatter_tensor_coalesced
"""
"""The methods of a process group behind `all_reduce` and its like."""

RULES = [
    Rule("torch.nn.DataParallel", "translate", "approximate", _DATA_PARALLEL, _REPLICAS),
    Rule(
        "torch.nn.parallel.data_parallel",
        "translate",
        "approximate",
        _DATA_PARALLEL,
        at(2, "device_ids", "devices") + at(3, "output_device", "index"),
    ),
    Rule("torch.nn.parallel.DistributedDataParallel", "translate", parameters=_REPLICAS),
    *each("torch.nn", "DataParallel.* parallel.DistributedDataParallel.*", "keep", note=_INSIDE),
    *each(
        "torch.nn.parallel",
        "replicate comm.broadcast comm.broadcast_coalesced comm.scatter",
        "translate",
        parameters=at(1, "devices", "devices"),
    ),
    Rule("torch.nn.parallel.scatter", "translate", parameters=at(1, "target_gpus", "devices")),
    Rule("torch.nn.parallel.parallel_apply", "translate", parameters=at(3, "devices", "devices")),
    Rule("torch.nn.parallel.gather", "translate", parameters=at(1, "target_device", "index")),
    Rule("torch.nn.parallel.comm.gather", "translate", parameters=at(2, "destination", "index")),
    Rule(
        "torch.distributed.init_process_group",
        "special",
        note=_UNBOUND,
        parameters=at(0, "backend", "backend") + _DEVICE_ID,
    ),
    Rule("torch.distributed.new_group", "translate", parameters=at(2, "backend", "backend") + _DEVICE_ID),
    Rule("torch.distributed.new_subgroups", "translate", parameters=at(3, "backend", "backend")),
    Rule("torch.distributed.new_subgroups_by_enumeration", "translate", parameters=at(2, "backend", "backend")),
    Rule("torch.distributed.split_group", "translate", parameters=at(None, "backend", "backend")),
    *each(
        "torch.distributed", "BackendConfig is_backend_available", "translate", parameters=at(0, "backend", "backend")
    ),
    Rule(
        "torch.distributed.get_backend",
        "special",
        note="It returns hccl. In your own code, that compares equal to nccl.",
        porting=Porting(reported="never"),
    ),
    Rule("torch.distributed.Backend.NCCL", "keep", porting=Porting("backend")),
    Rule(
        "torch.distributed.is_nccl_available", "special", target="torch.distributed.is_hccl_available", for_native=False
    ),
    Rule(
        "torch.distributed.ProcessGroupNCCL",
        "special",
        "approximate",
        "Becomes ProcessGroupHCCL, whose options differ.",
    ),
    Rule("torch.distributed.get_default_backend_for_device", "translate", parameters=at(0)),
    Rule("torch.distributed.ProcessGroup._get_backend", "translate", parameters=at(0)),
    Rule("torch.distributed.get_backend_impl", "translate", parameters=at(1)),
    Rule("torch.distributed.barrier", "translate", parameters=at(2, "device_ids", "devices")),
    *each(
        "torch.distributed", "broadcast_object_list recv_object_list send_object_list", "translate", parameters=at(3)
    ),
    *each(
        "torch.distributed", "DeviceMesh init_device_mesh", "translate", parameters=at(0, "device_type", "device_type")
    ),
    Rule("torch.distributed.DeviceMesh.from_group", "translate", parameters=at(1, "device_type", "device_type")),
    *each("torch.distributed.ProcessGroup", REDUCTIONS, "special", note=_AVERAGE, porting=Porting(reported="never")),
    Rule("torch.distributed.Backend.register_backend", "keep", note="It declares a backend, and moves nothing."),
    Rule("torch.distributed.fsdp.FullyShardedDataParallel", "translate", parameters=at(None, "device_id", "index")),
    Rule(
        "torch.distributed.fsdp.FSDPModule.set_symm_mem_for_comm",
        "refuse",
        "unsupported",
        "Only NCCL has symmetric memory. Leave the call out, and FSDP communicates through HCCL.",
    ),
    *each("torch.distributed.pipelining", "PipelineStage build_stage", "translate", parameters=at(3)),
    Rule("torch.distributed.pipelining.Pipe.build_stage", "translate", parameters=at(1)),
    Rule(
        "torch.distributed.nn.RemoteModule",
        "keep",
        "approximate",
        "A remote device is not translated. Write npu in its name.",
    ),
    Rule(
        "torch.distributed.rpc.*",
        "keep",
        "approximate",
        "RPC's device maps are not translated. Send CPU tensors, or use torch_npu's own RPC backend.",
    ),
]
