"""A trial run publishes nothing: experiment trackers are off, and an upload to a model hub is only recorded."""

import functools
import os
import re
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from npu_notebook.catalog.trials import HUBS, LOCAL_MLFLOW, NO_TRACKING, TRACKERS
from npu_notebook.import_hooks import add_hook, when_imported
from npu_notebook.journal import Journal

OnUpload = Callable[[str, str], None]
"""Gets the method's name and the repository's."""


def install(journal: Journal, on_upload: OnUpload) -> None:
    def set_variables() -> None:
        for name, value in NO_TRACKING.items():
            journal.set_item(os.environ, name, _spelt_out(value))

    def before_import(name: str, find: object) -> None:
        if name in TRACKERS:  # late, so that the program's own settings cannot win
            set_variables()

    def switch_off(tracker: ModuleType) -> None:
        set_variables()
        for path, forced in TRACKERS[tracker.__name__].items():
            *classes, name = path.split(".")
            owner = getattr(tracker, classes[0], None) if classes else tracker
            if hasattr(owner, name):
                journal.set(owner, name, _with_arguments(getattr(owner, name), forced))

    add_hook(journal, before_import)
    for name in TRACKERS:
        when_imported(journal, name, switch_off)
    for name in HUBS:
        when_imported(journal, name, functools.partial(_skip_uploads, journal, on_upload, *HUBS[name]))


def _spelt_out(value: Any) -> Any:
    if value != LOCAL_MLFLOW:
        return value
    import tempfile
    from pathlib import Path

    return Path(tempfile.gettempdir(), f"npu_notebook-mlflow-{os.getuid()}").as_uri()


def _with_arguments(original: Callable[..., Any], forced: dict[str, Any] | None) -> Callable[..., Any]:
    @functools.wraps(original)
    def switched_off(*args: Any, **kwargs: Any) -> Any:
        import inspect

        if forced is None:
            return True
        given = inspect.signature(original).bind_partial(*args, **kwargs)
        given.arguments.update({name: _spelt_out(value) for name, value in forced.items()})
        return original(*given.args, **given.kwargs)

    return switched_off


class _NotUploaded(str):
    """Stands for what a hub returns: the address of a repository or a commit, or the future of one."""

    pr_url = pr_revision = pr_num = None
    oid = "0" * 40
    repo_id = ""
    url = commit_url = repo_url = property(lambda self: self)

    def result(self, timeout: float | None = None) -> "_NotUploaded":
        return self

    def done(self) -> bool:
        return True


def _skip_uploads(journal: Journal, on_upload: OnUpload, owner_name: str, pattern: str, module: ModuleType) -> None:
    def skipping(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def skipped(*args: Any, **kwargs: Any) -> _NotUploaded:
            named = (kwargs.get("repo_id"), kwargs.get("model_id"), *args[1:])
            repository = next((each for each in named if isinstance(each, str)), "")
            on_upload(original.__name__, repository)
            result = _NotUploaded(f"https://huggingface.co/{repository}")
            result.repo_id = repository
            return result

        return skipped

    owner = getattr(module, owner_name, None)
    for name in filter(re.compile(pattern).fullmatch, dir(owner)):
        if isinstance(original := getattr(owner, name), FunctionType):
            journal.set(owner, name, skipping(original))
            # huggingface_hub's functions are the methods of one instance.
            if isinstance(bound := vars(module).get(name), MethodType):
                journal.set(module, name, getattr(bound.__self__, name))
