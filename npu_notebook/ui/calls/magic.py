"""`%npu_calls`."""

from argparse import ArgumentTypeError, Namespace

from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.calllog.log import call_log
from npu_notebook.calllog.query import ORDERS, CallQuery
from npu_notebook.calllog.report import load_report
from npu_notebook.catalog.rules.rule import STATUSES
from npu_notebook.errors import InputError
from npu_notebook.ui import formats
from npu_notebook.ui.calls.view import CallsView
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.parts import plural

_LAST_CELL = object()


def _row_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a number of rows. Give a whole number from 1, or nothing.")
    return int(text)


def _logged_apis() -> list[str]:
    return sorted({call.api for call in call_log().rows()})


@magics_class
class CallsMagics(NpuMagics):
    @line_magic
    @arguments(
        argument(
            "--status",
            nargs="+",
            action="extend",
            choices=STATUSES,
            metavar="STATUS",
            help=f"show only calls with these statuses: {', '.join(STATUSES)}",
        ),
        argument(
            "--api",
            type=suggest(_logged_apis),
            default="",
            help="show only calls of this API; give a word of its name, such as to or load, or a pattern with *",
        ),
        argument(
            "--cell",
            nargs="+",
            action="extend",
            type=int,
            metavar="N",
            help="show only calls from code that was written in these cells",
        ),
        argument(
            "--rank", nargs="+", action="extend", type=int, metavar="N", help="show only calls that these ranks made"
        ),
        argument(
            "--search",
            default="",
            metavar="TEXT",
            help='show only rows that contain all these words, such as "cell 3" or "cuda → npu"',
        ),
        argument(
            "--sort",
            choices=tuple(ORDERS),
            default="status",
            help="the order of the rows (default: status, which puts problems first)",
        ),
        argument("--reverse", action="store_true", help="reverse the order"),
        argument(
            "--last",
            nargs="?",
            const=_LAST_CELL,
            type=_row_count,
            metavar="N",
            help="show only the newest N rows; without N, the calls of the last cell that made any",
        ),
        argument(
            "--save",
            metavar="FILE",
            help="save the rows as .csv, .json or a single .html page, instead of showing them",
        ),
        argument("--open", metavar="FILE", help="show a saved .json report instead of the call log"),
        argument("--clear", action="store_true", help="empty the call log; with --save, the rows are saved first"),
    )
    def npu_calls(self, args: Namespace) -> CallsView | None:
        """Show the call log: each intercepted call, with its device before and after translation.

        Example::

            In [3]: x = torch.ones(2, device="cuda:0")
            In [4]: %npu_calls
            status  where           source                              api         before → after  count
            exact   cell 3, line 1  x = torch.ones(2, device="cuda:0")  torch.ones  cuda:0 → npu:0      1

            In [5]: %npu_calls --status approximate unsupported --save review.html
        """
        query = CallQuery(
            statuses=tuple(args.status or ()),
            api=args.api,
            cells=tuple(args.cell or ()),
            ranks=tuple(args.rank or ()),
            search=args.search,
            order=args.sort,
            reverse=args.reverse,
        )
        if args.clear and (query.filters or args.last or args.open):
            raise InputError("--clear empties the whole log, so it takes no filter, --last or --open. Use it alone.")
        view = self._view(args, query)
        if args.save is not None:
            print(f"Saved {plural(len(view.calls), 'row')} to {formats.save(view, args.save)}")
        if args.clear:
            call_log().clear()
            self.sibling("TraceMagics").forget()
            print(f"Cleared {plural(view.total, 'row')} from the call log.")
        return None if args.clear or args.save else view

    def _view(self, args: Namespace, query: CallQuery) -> CallsView:
        from npu_notebook.ui.calls.widget import CallsWithExplorer

        if args.open is None:
            calls, emulated, dropped = call_log().rows(), None, call_log().dropped
        elif args.last is _LAST_CELL:
            raise InputError("A saved report does not know which cell ran last. Use --cell N, or --last N.")
        else:
            report = load_report(args.open)
            calls, emulated, dropped = report.calls, report.emulated, report.dropped
        if args.last:
            calls = self.sibling("TraceMagics").last_calls() if args.last is _LAST_CELL else calls[-args.last :]
        return CallsWithExplorer(calls, query, emulated=emulated, dropped=dropped)
