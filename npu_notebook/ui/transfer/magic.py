"""`%npu_transfer` and `%npu_emulate`."""

from argparse import BooleanOptionalAction, Namespace

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook import switch
from npu_notebook.catalog.options import OPTIONS, Option
from npu_notebook.errors import InputError
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.transfer.view import StatusView


def _argument(option: Option) -> argument:
    if option.suggestions is None:
        return argument(option.flag, **option.details)
    return argument(option.flag, type=suggest(option.suggestions), **option.details)


@magics_class
class TransferMagics(NpuMagics):
    def detach(self) -> None:
        if switch.status().on:
            print("The transfer is off, because the extension is unloaded.")
        switch.disable()

    @line_magic
    @arguments(
        argument(
            "action",
            nargs="?",
            choices=("on", "off", "status"),
            default="status",
            help="switch the transfer on or off, or show its state (default: status)",
        ),
        *map(_argument, OPTIONS),
        argument("--show", action=BooleanOptionalAction, help="after every cell, show the calls that it made"),
    )
    def npu_transfer(self, args: Namespace) -> StatusView:
        """Switch the transfer on or off. While it is on, CUDA calls run on the NPU.

        Only `on` takes options. A second `on` changes the options that it names, and keeps the others.

        Example::

            In [1]: %npu_transfer on
            Transfer on: cuda → npu, emulator backend, 1 × Ascend910B4 [emulated]
            In [2]: torch.ones(2, device="cuda")
            tensor([1., 1.], device='npu:0')
            In [3]: %npu_transfer off
        """
        options = vars(args)
        action, show = options.pop("action"), options.pop("show")
        if action != "on" and (show is not None or any(value is not None for value in options.values())):
            raise InputError(f"`{action}` takes no options. Give them to `%npu_transfer on`.")
        if action == "status":
            return StatusView(switch.status())
        status = switch.enable(**options) if action == "on" else switch.disable()
        if action == "off" or show is not None:
            self.sibling("TraceMagics").show_after_each_cell = bool(show)
        return StatusView(status)

    @line_magic
    @arguments(*(_argument(option) for option in OPTIONS if not option.needs_transfer))
    def npu_emulate(self, args: Namespace) -> StatusView:
        """Provide the emulated device without the transfer, for code that is already ported.

        This switches the transfer off if it is on. `%npu_transfer off` hides the device again.

        Example::

            In [1]: %npu_emulate --chip Ascend310P3 --devices 2
            In [2]: import torch, torch_npu
            In [3]: torch.ones(2, device="npu:1")
        """
        return StatusView(switch.emulate(**vars(args)))
