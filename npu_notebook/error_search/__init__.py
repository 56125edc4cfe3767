"""Finds the catalogue's errors in a text."""

from npu_notebook.error_search.search import Explanation, diagnose

__all__ = ["Explanation", "diagnose"]
