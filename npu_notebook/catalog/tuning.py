"""The variables that most of Huawei's own ports set. Their effects are from torch_npu's pages, and not measured."""

FILE = "ascend_env.sh"
TEXT = """\
# Most of Huawei's own ports set these. Run `source ascend_env.sh` before the program.
# They were not part of the check. Time your job with and without each.

# Moves more of each operator's launch to a second thread. The peak of device memory can rise.
export TASK_QUEUE_ENABLE=2

# Keeps each NPU's process on its own share of the CPU cores. It then cannot use the other cores.
export CPU_AFFINITY_CONF=1

# Lets the allocator use the gaps between its blocks. It needs driver 23.0.0 or later, and cannot be combined with
# max_split_size_mb or garbage_collection_threshold.
export PYTORCH_NPU_ALLOC_CONF=expandable_segments:True
"""
