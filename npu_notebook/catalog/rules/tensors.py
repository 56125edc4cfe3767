"""Rules for making, moving, typing and loading tensors and modules."""

from npu_notebook.catalog.rules.rule import Porting, Rule, at, each

_KEYWORD = at(None)
_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted empty_quantized
    empty_strided eye from_dlpack from_file full full_like hamming_window hann_window kaiser_window linspace
    logspace normal ones ones_like rand rand_like randint randint_like randn randn_like randperm range scalar_tensor
    sparse_bsc_tensor sparse_bsr_tensor sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor
    sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like fft.fftfreq fft.rfftfreq nested.nested_tensor
"""
_WINDOWS = "bartlett blackman cosine exponential gaussian general_cosine general_hamming hamming hann kaiser nuttall"
_LAYERS = """
    AdaptiveLogSoftmaxWithLoss BatchNorm1d BatchNorm2d BatchNorm3d Bilinear Conv1d Conv2d Conv3d ConvTranspose1d
    ConvTranspose2d ConvTranspose3d Embedding EmbeddingBag GRU GRUCell GroupNorm InstanceNorm1d InstanceNorm2d
    InstanceNorm3d LSTM LSTMCell LayerNorm LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d LazyConv1d LazyConv2d
    LazyConv3d LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d LazyInstanceNorm1d LazyInstanceNorm2d
    LazyInstanceNorm3d LazyLinear Linear LinearCrossEntropyLoss MultiheadAttention PReLU RMSNorm RNN RNNBase RNNCell
    RNNCellBase SyncBatchNorm Transformer TransformerDecoderLayer TransformerEncoderLayer UninitializedBuffer
    UninitializedParameter
"""
_CPU_STORAGES = " ".join(
    f"{kind}Storage" for kind in ("Bool", "Byte", "Char", "Double", "Float", "Int", "Long", "Short")
)
_PASSES_ON = "It passes the device to a function that is translated."
CHANNELS_LAST = (
    "torch_npu refuses channels_last and channels_last_3d, which are only a speed hint. "
    "NPU tensors stay contiguous, with the same values."
)
_NO_EDIT = Porting("none")


RULES = [
    *each("torch", _FACTORIES, "translate", parameters=_KEYWORD),
    *each("torch", "nested.as_nested_tensor", "translate", parameters=at(2)),
    *each("torch.signal.windows", _WINDOWS, "translate", parameters=_KEYWORD),
    *each("torch", "Generator Event Stream", "translate", parameters=at(0)),
    Rule("torch.get_device_module", "special", parameters=at(0)),
    Rule("torch.channels_last", "special", "ignored", CHANNELS_LAST, porting=Porting(reported="never")),
    Rule("torch.device", "keep", note="The device stays a CUDA device, and is translated where it is used."),
    Rule(
        "torch.device.__eq__",
        "keep",
        note="In your own code, an NPU device or its name also compares equal to the CUDA one.",
    ),
    Rule("torch.device.__enter__", "translate", parameters=at(0), patched_at="torch.utils._device.DeviceContext"),
    Rule("torch.set_default_device", "special", parameters=at(0)),
    Rule(
        "torch.set_default_tensor_type",
        "special",
        "exact",
        "Sets the default dtype and device, also for torch.Tensor(...).",
        at(0, "t", "tensor_type"),
        porting=Porting(reported="never"),
    ),
    Rule("torch.Tensor.to", "translate", parameters=at(0)),
    *each(
        "torch.Tensor",
        "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros",
        "translate",
        parameters=_KEYWORD,
    ),
    *each("torch.Tensor", "is_pinned pin_memory", "translate", parameters=at(0)),
    Rule("torch.Tensor.cuda", "special", parameters=at(0, implied=True), target="torch.Tensor.npu"),
    Rule("torch.Tensor.is_cuda", "special", target="torch.Tensor.is_npu", for_native=False),
    Rule("torch.Tensor.type", "special", parameters=at(0, "dtype", "tensor_type")),
    Rule("torch.nn.Module.to", "translate", parameters=at(0)),
    Rule("torch.nn.Module.to_empty", "translate", parameters=_KEYWORD),
    Rule("torch.nn.Module.cuda", "special", parameters=at(0, implied=True), target="torch.nn.Module.npu"),
    Rule("torch.nn.Module.type", "translate", parameters=at(0, "dst_type", "tensor_type")),
    *each("torch.nn", _LAYERS, "keep", note=_PASSES_ON, parameters=_KEYWORD),
    Rule("torch.nn.Transformer.generate_square_subsequent_mask", "keep", note=_PASSES_ON, parameters=at(1)),
    Rule("torch.nn.parameter.UninitializedTensorMixin.materialize", "keep", note=_PASSES_ON, parameters=at(1)),
    *each("torch.nn.attention.flex_attention", "create_block_mask create_mask", "translate", parameters=at(5)),
    Rule("torch.nn.attention.flex_attention.BlockMask.to", "keep", note=_PASSES_ON, parameters=at(0)),
    Rule("torch.optim.swa_utils.AveragedModel", "keep", note=_PASSES_ON, parameters=at(1)),
    Rule("torch.optim.swa_utils.update_bn", "keep", note=_PASSES_ON, parameters=at(2)),
    Rule("torch.ao.*", "keep", note=_PASSES_ON),
    Rule("torch.utils.data.DataLoader", "translate", parameters=at(None, "pin_memory_device", "device_type")),
    *each("torch", "UntypedStorage TypedStorage UntypedStorage.to TypedStorage.to", "translate", parameters=_KEYWORD),
    *each(
        "torch", "UntypedStorage.cuda TypedStorage.cuda", "special", parameters=at(0, implied=True), porting=_NO_EDIT
    ),
    *each(
        "torch",
        "UntypedStorage.is_cuda TypedStorage.is_cuda nn.utils.rnn.PackedSequence.is_cuda",
        "special",
        for_native=False,
    ),
    *each(
        "torch.UntypedStorage", "is_pinned pin_memory", "translate", parameters=at(0, implied=True), porting=_NO_EDIT
    ),
    *each("torch.TypedStorage", "is_pinned pin_memory", "translate", parameters=at(0, implied=True), porting=_NO_EDIT),
    *each("torch", _CPU_STORAGES, "keep", note="A CPU storage class: torch refuses a device."),
    Rule("torch.load", "special", parameters=at(1, "map_location", "map_location")),
    Rule("torch.jit.load", "translate", parameters=at(1, "map_location")),
    *each(
        "torch",
        "hub.load_state_dict_from_url package.PackageImporter.load_pickle",
        "keep",
        note=_PASSES_ON,
        parameters=at(2, "map_location", "map_location"),
    ),
]
