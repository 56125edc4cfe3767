"""What `%npu_doctor` and `npu-notebook doctor` share: their options, and acting on them."""

from argparse import Namespace
from typing import Any

from npu_notebook.diagnostics.doctor import doctor
from npu_notebook.diagnostics.doctor.kernelspec import DEFAULT_NAME, install_kernel
from npu_notebook.diagnostics.kernels import compiler
from npu_notebook.errors import InputError
from npu_notebook.progress import show_progress
from npu_notebook.ui.doctor.view import DoctorView
from npu_notebook.ui.formats import save_text
from npu_notebook.ui.view import in_kernel

OPTIONS: dict[str, dict[str, Any]] = {
    "--summary": {
        "nargs": "?",
        "const": "-",
        "metavar": "FILE",
        "help": "print a summary for a bug report, or save it to FILE",
    },
    "--install-kernel": {
        "action": "store_true",
        "help": "add a Jupyter kernel that sources CANN's set_env.sh when it starts",
    },
    "--install-triton": {
        "action": "store_true",
        "help": "put Huawei's Triton compiler (1.2 GB) in our cache, apart from your packages, for `check` to use",
    },
    "--name": {"help": f"with --install-kernel: the kernel's name (default: {DEFAULT_NAME})"},
    "--set-env": {
        "metavar": "FILE",
        "help": "with --install-kernel: the set_env.sh to source (default: the one that the doctor finds)",
    },
    "--force": {"action": "store_true", "help": "with --install-kernel: replace an existing kernel of the same name"},
}


def act(args: Namespace) -> tuple[DoctorView | None, str]:
    """The checks, if any were run, and the text to print in their place."""
    if args.install_kernel:
        path = install_kernel(args.name or DEFAULT_NAME, args.set_env, args.force)
        return None, f"Installed {path}. Reload the page, and choose it under Kernel > Change Kernel."
    if args.name or args.set_env or args.force:
        raise InputError("--name, --set-env and --force can only be used with --install-kernel.")
    if args.install_triton:
        with show_progress(f"Installing {compiler.NAME}", in_kernel()):
            return None, f"{compiler.NAME} is in {compiler.install()}."
    view = DoctorView(doctor())
    if args.summary in (None, "-"):
        return view, view.bug_report() if args.summary else ""
    return view, f"Saved the summary to {save_text(view.bug_report(), args.summary)}"
