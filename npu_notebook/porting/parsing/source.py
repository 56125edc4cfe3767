"""One parsed module, launcher or settings file, by itself."""

import ast
import functools
import os
from collections.abc import Sequence
from typing import Any

from npu_notebook.porting.parsing.index import Index, last_name
from npu_notebook.porting.parsing.names import Names
from npu_notebook.porting.parsing.syntax import Code, Spot


class Source(Index):
    """The cells that share a namespace, or one launcher or settings file."""

    def __init__(self, file: str, codes: Sequence[Code], kind: str = "python") -> None:
        super().__init__(codes)
        self.file, self.kind = file, kind
        self.names = Names(self)
        written = codes[0].written_file if codes else ""
        self.path = os.path.abspath(os.path.join(os.path.dirname(file), written) if written else file or "cells")
        """Where an import would find it."""
        self._mentioned: dict[str, bool] = {}

    @functools.cached_property
    def source(self) -> str:
        """All its text, for a quick look before a slow search."""
        return "\n".join(code.text for code in self.codes)

    def mentions(self, word: str) -> bool:
        if word not in self._mentioned:
            self._mentioned[word] = word in self.source
        return self._mentioned[word]

    def name_given_to(self, value: ast.AST) -> str | None:
        """`a`, for the value in `a = value` or in `f(a=value)`."""
        match self.parents[value]:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                return last_name(target)
            case ast.keyword(arg=name):
                return name
        return None

    def spot(self, node: Any) -> Spot:
        """For `a.b.cuda`, only `.cuda`, if that lies on a later line."""
        code = self.code(node)
        start, end = code.span(node)
        if isinstance(node, ast.Attribute) and node.lineno != node.end_lineno:
            start = end - len(node.attr)
        return Spot(code, start, end)
