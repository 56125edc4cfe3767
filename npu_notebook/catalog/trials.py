"""What a trial run may still write to, and what it must not publish to."""

import contextlib
import os
from pathlib import Path
from typing import Any

SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")
"""Devices and shared memory are here."""

_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_DATASETS_CACHE", "HF_XET_CACHE"),
    *("HF_MODULES_CACHE", "TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME", "MODELSCOPE_CACHE", "TORCH_HOME"),
    *("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TIKTOKEN_CACHE_DIR", "NLTK_DATA"),
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "PYTHONPYCACHEPREFIX"),
    *("ASCEND_PROCESS_LOG_PATH", "ASCEND_WORK_PATH", "ASCEND_CACHE_PATH"),
)
_CACHES = ("~/.triton", "~/nltk_data", "~/scikit_learn_data", "~/atc_data", "/var/log/npu")
_CANNS_LOGS = "~/ascend/log"
_TOOLS_OWN = ("hub", "xet", "huggingface", "torch", "modelscope", "pip", "uv")


def caches(*work: str) -> list[str]:
    """The real paths of the folders for downloads, compiled kernels and CANN's logs.

    A cache may hold the user's `work`, or lie inside it, as with `TORCH_HOME=.`. Then only its tools' folders count.
    """
    named = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    needed = ["~/.cache", *named, *([_CANNS_LOGS] if os.environ.get("ASCEND_HOME_PATH") else [])]
    home, found = Path.home().resolve(), []
    projects = [Path(each) for each in work if not home.is_relative_to(each)]
    for name in (*needed, _CANNS_LOGS, *_CACHES):
        folder = Path(name).expanduser().resolve()
        if any(each.is_relative_to(folder) for each in (home, *projects)) or any(map(folder.is_relative_to, projects)):
            own = (folder / tool for tool in _TOOLS_OWN if folder != home and folder not in projects)
            found += [each for each in own if not any(project.is_relative_to(each) for project in projects)]
        else:
            found.append(folder)
            with contextlib.suppress(OSError):
                if name in needed:
                    folder.mkdir(parents=True, exist_ok=True)
    return [str(folder) for folder in found if os.path.isdir(folder)]


LOCAL_MLFLOW = "<a folder among the temporary files>"

NO_TRACKING = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_TRACKING_URI": LOCAL_MLFLOW,
    "MLFLOW_REGISTRY_URI": LOCAL_MLFLOW,
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
"""The variables that switch the experiment trackers off. MLflow has no such switch, so it writes to a folder."""

TRACKERS: dict[str, dict[str, dict[str, Any] | None]] = {
    "wandb": {"init": {"mode": "disabled"}, "login": None},
    "swanlab": {"init": {"mode": "disabled"}, "login": None},
    "neptune": {"Run.__init__": {"mode": "debug"}},
    "comet_ml": {"start": {"online": False}, "Experiment.__init__": {"disabled": True}, "login": None},
    "clearml": {},
    "mlflow": {
        "set_tracking_uri": {"uri": LOCAL_MLFLOW},
        "MlflowClient.__init__": {"tracking_uri": LOCAL_MLFLOW, "registry_uri": LOCAL_MLFLOW},
    },
}
"""An argument wins over those variables. So these functions get these arguments, or with None they do not run."""

_CHANGES = (
    r"(add|batch|copy|create|delete|duplicate|merge|move|permanently|preupload|push|super|sync|update|upload)_\w+"
)
HUBS = {
    "huggingface_hub.hf_api": ("HfApi", _CHANGES),
    "modelscope.hub.api": ("HubApi", _CHANGES),
    "modelscope_hub.api": ("HubApi", _CHANGES),
    # These would go on to read from the repository that was not made.
    "huggingface_hub.repocard": ("RepoCard", "push_to_hub"),
    "transformers.utils.hub": ("PushToHubMixin", "push_to_hub"),
    "diffusers.utils.hub_utils": ("PushToHubMixin", "push_to_hub"),
    "datasets.arrow_dataset": ("Dataset", "push_to_hub"),
    "datasets.dataset_dict": ("DatasetDict", "push_to_hub"),
    "sentence_transformers": ("SentenceTransformer", "push_to_hub"),
}
"""By module: a class, and a pattern for its methods that change something on a model hub."""
