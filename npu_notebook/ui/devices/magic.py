"""`%npu_devices`."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.ui.devices.view import DevicesView
from npu_notebook.ui.magic_base import NpuMagics, arguments

if TYPE_CHECKING:
    from npu_notebook.ui.devices.live import LiveView


@magics_class
class DevicesMagics(NpuMagics):
    _live: LiveView | None = None

    def detach(self) -> None:
        if self._live is not None:
            self._live.close()

    @line_magic
    @arguments(
        argument("--live", action="store_true", help="show cards that keep updating, also while a cell runs"),
        argument("--stop", action="store_true", help="stop the live cards"),
    )
    def npu_devices(self, args: Namespace) -> DevicesView | None:
        """Show each device's properties and memory. This does not initialise the NPU.

        Example::

            %npu_devices
            %npu_devices --live
        """
        from npu_notebook.ui.devices.live import LiveView
        from npu_notebook.ui.devices.widget import DevicesWithChooser

        if not (args.live or args.stop):
            return DevicesWithChooser()
        self.detach()
        self._live = None if args.stop else LiveView()
        return self._live
