"""What the tests of the rewrites share."""

HEAD = "import os\nimport torch\nimport torch_npu\n"
STYLES = ("ascend", "portable")


def last_finding(frame):
    return tuple(frame.iloc[-1][["rule", "status", "action"]])


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder
