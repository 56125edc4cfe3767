"""Failures that are plainly the program's own: it would fail in the same way on CUDA."""

import re

_DATA = "Give it the data, or the right path. Run `check` from the folder in which you would start the program."
OWN_FAILURES = tuple(
    (re.compile(pattern, re.MULTILINE), cause, fix)
    for pattern, cause, fix in (
        (r"command not found", "a command is missing", "Install it, or change the launcher."),
        (
            r"^(?:FileNotFoundError|NotADirectoryError|IsADirectoryError)|No such file or directory|Dataset not found",
            "a file is missing",
            _DATA,
        ),
        (
            r"^\S+(?: \S+)?: error: |No such option|Missing (?:option|argument)|Could not override"
            r"|Unknown command line flag|arguments are not used by the HfArgumentParser",
            "its arguments are wrong",
            "Give it the arguments that it needs, after its path.",
        ),
        (
            r"^\S*(?:URLError|ConnectionError|HTTPError|gaierror|OfflineModeIsEnabled|LocalEntryNotFoundError)"
            r"|couldn't connect to|Error downloading",
            "a download failed",
            "Download the files first, and give the program their path.",
        ),
        (r"^EOFError: EOF when reading", "it waits for input, and gets none", "Give its answers as arguments."),
        (r"^(?:Syntax|Indentation|Tab|Name)Error", "its code has a mistake", "Correct that line."),
    )
)
"""Each is a pattern for the error's line, what is wrong, and the fix."""

OF_A_SHORT_RUN = re.compile(
    r"(?:FileNotFound|ZeroDivision|Index|Key|Name|UnboundLocal|Value|Assertion|OS)Error|StopIteration|.*NoneType"
)
"""What a program raises when it lacks something that only a longer training makes, such as the best checkpoint."""
