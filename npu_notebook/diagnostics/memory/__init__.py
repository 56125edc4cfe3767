"""The peak of device memory, what is alive at it, and whether it fits."""

import contextlib
from collections.abc import Iterator

from npu_notebook.calllog.log import call_log
from npu_notebook.diagnostics.memory.result import MemoryResult
from npu_notebook.records.channel import collecting


@contextlib.contextmanager
def memory() -> Iterator[MemoryResult]:
    """In a `with` block, record device memory, also in the processes that the block starts.

    On the emulator, the block continues after the chip would be full, so that all the memory it needs is counted.

    Yields:
        A result with `peak`, `reserved`, `fits`, `frame` and more. It is filled when the block ends.
    """
    import torch

    from npu_notebook.diagnostics.memory.leftovers import unused_by_this_cell
    from npu_notebook.diagnostics.memory.recorder import Recording

    result, mark, failure = MemoryResult(), call_log().mark(), None
    # Only on the calling thread does backward have a line of the user's above it.
    with (
        contextlib.closing(Recording()) as recording,
        collecting(MemoryResult) as inbox,
        torch.autograd.set_multithreading_enabled(False),
    ):
        recording.note_unused(unused_by_this_cell(has_run=False) if recording.ledgers else {})
        try:
            yield result
        except BaseException as error:
            failure = error
            raise
        finally:
            result.usages = recording.finish(failure) + MemoryResult.merged(inbox.read(MemoryResult)).usages
            result.note_guesses(call_log().since(mark))
            if failure or not inbox.is_whole:
                result.mark_unfinished()
            del failure  # whose traceback would keep the tensors alive


def after(error: BaseException | None) -> MemoryResult | None:
    """What is on the devices now, if the error says that one is full.

    Its traceback keeps variables alive, but not the values of an unfinished expression. The error's text counts those.
    """
    if "NPU out of memory" not in str(error):
        return None
    from npu_notebook.diagnostics.memory.leftovers import unused_by_this_cell
    from npu_notebook.diagnostics.memory.recorder import Recording, allocated_in, refusal_in

    if (refusal := refusal_in(error)) is None:
        return None
    with contextlib.closing(Recording()) as recording:
        recording.ledger(refusal[0]).add_freed(allocated_in(error))
        recording.note_unused(unused_by_this_cell(has_run=True))
        return MemoryResult(recording.finish(error))
