"""The facts of shapes only: its rows in the call log, by their `argument`, and what writes files unseen."""

GUESSES = {
    "made-up value": "Shapes only: this value was never computed, so the program read a placeholder.",
    "made-up size": "Shapes only: the size of this result depends on values that were never computed.",
}
FILES = {
    "not saved": "Shapes only: nothing was written, because the values were never computed.",
    "file kept": "Shapes only: this file was there before, so it was left as it is.",
    "not uploaded": "Shapes only: nothing was sent to the model hub.",
}

WRITERS_IN_C = {
    "cv2": {"imwrite": (0, "filename")},
    "pyarrow.parquet": {"write_table": (1, "where")},
    "safetensors": {"serialize_file": (1, "filename")},
    "torch._C": {"ScriptFunction.save": (1, "filename"), "ScriptModule.save": (1, "filename")},
    "torch.export": {"save": (1, "f")},
}
"""Functions whose writes Python does not see, each with the position and the name of its path."""
