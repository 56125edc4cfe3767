"""`%npu_tensors`, and the map under an error about mixed devices."""

from __future__ import annotations

import re
from argparse import Namespace
from typing import Any

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument
from IPython.display import display

from npu_notebook.diagnostics.expressions import UNKNOWN, value_of
from npu_notebook.diagnostics.mismatch import failing_variables
from npu_notebook.diagnostics.tensors import locate, tensors, user_variables
from npu_notebook.errors import InputError
from npu_notebook.ui.magic_base import NpuMagics, arguments
from npu_notebook.ui.tensors.view import TensorsView


def names_in(line: str) -> list[str]:
    """The quotes and spaces in `batch["input ids"]` are part of the name."""
    return [word.strip("'\",") for word in re.findall(r"(?:\[[^]]*\]|\S)+", re.sub(r"(^|\s)#.*", "", line))]


def tensors_view(names: list[str], variables: dict[str, Any]) -> TensorsView:
    named = {name: value_of(name, variables) for name in names}
    if missing := [name for name, value in named.items() if value is UNKNOWN]:
        raise InputError(
            f"There is no variable {missing[0]!r}. Give names such as net, net.mask or batch[0], or none for all. "
            "A property or a call is not run: assign its value to a variable first."
        )
    if named and all(value is None for value in named.values()):
        raise InputError(f"{names[0]} is None." + " No backward pass has set it." * names[0].endswith(".grad"))
    return TensorsView(locate(named) if named else tensors(variables))


@magics_class
class TensorsMagics(NpuMagics):
    def attach(self) -> None:
        self.after_each_cell(self._after_cell)

    @line_magic
    @arguments(
        argument(
            "names",
            nargs="*",
            metavar="NAME",
            help='show only these variables, or parts of them, such as net.mask or batch["labels"]',
        ),
        split=names_in,
    )
    def npu_tensors(self, args: Namespace) -> TensorsView:
        """Show the device of each tensor, module and optimizer, also inside containers and your own objects.

        A module that is split across devices comes first.

        Example::

            %npu_tensors
            %npu_tensors model batch["labels"] net.mask
        """
        return tensors_view(args.names, user_variables(self.shell))

    def _after_cell(self, error: BaseException | None) -> None:
        if error and (found := failing_variables(error)):
            line, variables = found
            if not (frame := locate(variables)).empty:
                display(TensorsView(frame, line))
