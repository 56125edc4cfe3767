"""What in source code is a sign of a device."""

import functools
import re

from npu_notebook.catalog.devices import ASCEND_WORDS
from npu_notebook.catalog.packages import CUDA_ONLY

OUT_OF_MEMORY = "cuda out of memory"
"""Code that retries with a smaller batch knows the error by these words."""

_CUDA_TEXT = re.compile(rf"[\^(?:]*cuda\b\S*|nccl|torch\.cuda\b\S*|{OUT_OF_MEMORY}.*", re.IGNORECASE | re.DOTALL)
_CALLS = ("get_backend", "current_accelerator")
_DEVICE_NAME = re.compile(rf"(?!n_|num_)(?:\w*_)?(?:devices?(?:_?(?:type|name|str|list)s?)?|{'|'.join(_CALLS)})_*")
_WORDS = tuple(word.encode() for word in ("device", ".type()", *_CALLS, *ASCEND_WORDS, *CUDA_ONLY))


def may_have_sign(source: bytes) -> bool:
    """A quick look before parsing. False means that no expression in the source would be rewritten."""
    if b"device" in source:  # the commonest, which spares a copy of a large file
        return True
    lowered = source.lower()
    return any(word in lowered for word in _WORDS)


def is_cuda_text(value: object) -> bool:
    """Whether this is a text that the name of an NPU, or of its backend or tensor type, could be checked against."""
    return type(value) is str and _CUDA_TEXT.fullmatch(value) is not None


@functools.lru_cache(maxsize=4096)
def is_device_name(name: str) -> bool:
    """Whether an identifier says that its value is a device: `device`, `get_device`, `targetDevice`, `DEVICE_TYPE`."""
    return _DEVICE_NAME.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None
