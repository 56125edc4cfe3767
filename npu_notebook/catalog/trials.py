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
_CACHES = ("~/.triton", "~/nltk_data", "~/scikit_learn_data", "~/atc_data", "~/ascend", "/var/log/npu")
"""The last three are CANN's."""


def caches(project: str) -> list[str]:
    """The real paths of the folders for downloads, compiled kernels and CANN's logs.

    A variable may also name the folder that holds the user's work, as `TORCH_HOME=.` does. That is not a cache.
    """
    named = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    needed = ["~/.cache", *named, *(["~/ascend"] if os.environ.get("ASCEND_HOME_PATH") else [])]
    work = (Path(project), Path(os.path.realpath(os.path.expanduser("~"))))
    found = []
    for name in (*needed, *_CACHES):
        folder = os.path.realpath(os.path.expanduser(name))
        if name.startswith("~") or not any(each.is_relative_to(folder) for each in work):
            with contextlib.suppress(OSError):
                if name in needed:
                    os.makedirs(folder, exist_ok=True)
            found += [folder] if os.path.isdir(folder) else []
    return found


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
