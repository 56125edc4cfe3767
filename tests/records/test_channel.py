import contextlib
import os
import resource
import signal
from unittest import mock

import pytest

from npu_notebook.records.channel import collecting, outbox
from npu_notebook.records.kinds import NotUploaded, ProcessState

pytestmark = pytest.mark.isolated


@contextlib.contextmanager
def killed_child():
    """Gives whether this is the child."""
    pid = os.fork()
    try:
        yield not pid
    finally:
        if not pid:
            os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(pid, 0)


def test_records_survive_a_kill_and_reach_only_those_who_want_them():
    with collecting(NotUploaded) as outer, collecting(NotUploaded, ProcessState) as inner:
        with killed_child() as is_child:
            for number in range(2 * is_child):
                outbox().send(NotUploaded(str(number)))
                outbox().replace(ProcessState(number))
        assert outer.read(NotUploaded) == inner.read(NotUploaded) == [NotUploaded("0"), NotUploaded("1")]
        assert (outer.read(ProcessState), inner.read(ProcessState)) == ([], [ProcessState(1)])
        assert inner.is_whole


@pytest.mark.parametrize("limit", [resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE], ids=["no space", "no descriptor"])
def test_a_record_that_could_not_be_written_is_known_to_be_missing(limit):
    with collecting(NotUploaded) as inbox:
        with killed_child() as is_child:
            if is_child:
                outbox().send(NotUploaded("first"))
                resource.setrlimit(limit, (200, 200) if limit == resource.RLIMIT_FSIZE else (0, 0))
                outbox().send(NotUploaded("long" * 100))
        assert inbox.read(NotUploaded) == [NotUploaded("first")]
        assert not inbox.is_whole


def test_a_loss_in_one_inbox_is_known_to_every_ancestor():
    with collecting(NotUploaded) as outer, collecting(ProcessState) as inner:
        with killed_child() as is_child:
            if is_child:
                resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
                outbox().send(NotUploaded("long" * 100))
        assert (outer.is_whole, inner.is_whole) == (False, False)


def test_a_program_may_replace_open():
    with collecting(NotUploaded) as inbox:
        with killed_child() as is_child, mock.patch("builtins.open", mock.mock_open()):
            if is_child:
                outbox().send(NotUploaded("one"))
        assert inbox.read(NotUploaded) == [NotUploaded("one")]
