import pytest

import npu_notebook
from tests.porting.helpers import write_files

MAIN = "import argparse\nparser.add_argument('--device')\nx.to(args.device), x.cuda()\n"
READS = "import argparse\nx.to(args.device)\n"


@pytest.mark.parametrize(
    ("files", "rule"),
    [
        ({"a.sh": "command -v nvidia-smi && go --device cuda"}, "gpu-probe"),
        ({"a.py": "shutil.which('nvidia-smi')"}, "gpu-probe"),
        ({"Makefile": "D ?= cuda\nifeq ($(D),cuda)\nendif\nrun:\n\tgo --device $(D)"}, "leftover-cuda"),
        ({"a.sh": "D=cuda\nsource env/$D.sh\ngo --device $D"}, "leftover-cuda"),
        ({"a.yaml": "device: cuda", "device/cuda.yaml": "amp: true"}, "leftover-cuda"),
        ({"a.py": "x.cuda(), getattr(Sizes, x.device.type)"}, "leftover-cuda"),
        ({"a.py": "x.cuda()\nclass D(StrEnum):\n    CUDA = auto()\n    CPU = auto()"}, "leftover-cuda"),
        ({"a.py": "x.cuda(), Field(pattern='^(cuda|cpu)$')"}, "leftover-cuda"),
        ({"a.py": "import ray\nray.remote(num_gpus=1)"}, "import ray"),
        ({"a.sh": "D=cuda:1\ngo --device $D --id ${D:5}"}, "leftover-cuda"),
        ({"a.yaml": "CUDA_VISIBLE_DEVICES: '1'", "a.py": "print(config.CUDA_VISIBLE_DEVICES)"}, "os.environ"),
        ({"a.yaml": "CUDA_VISIBLE_DEVICES: '1'", "a.py": "def run(CUDA_VISIBLE_DEVICES): ..."}, "os.environ"),
        ({"a.yaml": "cuda_visible_devices: '1'"}, "os.environ"),
        ({"a.sh": 'D=$(python main.py)\n[ "$D" = cuda ] && N=64'}, "leftover-cuda"),
        ({"a.sh": "D=`python main.py`\ncase $D in\ncuda) N=64;;\nesac"}, "leftover-cuda"),
        ({"a.yaml": "scaler:\n  _target_: torch.amp.GradScaler"}, "torch.amp.GradScaler"),
    ],
    ids=[
        "probe",
        "which",
        "make",
        "path",
        "hydra-group",
        "getattr",
        "enum",
        "pattern",
        "ray",
        "offset",
        "field",
        "parameter",
        "lower-case",
        "output-tested",
        "output-in-case",
        "target",
    ],
)
def test_what_still_depends_on_cuda_is_reviewed(files, rule, tmp_path):
    frame = npu_notebook.scan(write_files(tmp_path, {"main.py": MAIN, **files}))
    assert rule in frame[frame["action"] == "review"]["rule"].tolist()


@pytest.mark.parametrize(
    "files",
    [
        {"a.toml": "[cuda]\namp = true", "a.py": "tomllib.load(file)[x.device.type]"},
        {"a.yaml": "amp: {cuda: true}", "a.sh": "go ++amp.cuda=false", "a.py": "config.amp[x.device.type]  # hydra"},
        {"a.py": "dict(zip(('cuda', 'cpu'), sizes))[x.device.type]"},
        {"a.py": "@click.option('--gpu', 'where', flag_value='cuda')\ndef f(where):\n    x.to(where)"},
        {"a.sh": "D=cuda:1\ngo --device $D --id ${D#cuda:} ${D/cuda:/} ${D##*cuda}", "a.py": READS},
        {"a.sh": "declare -A N=([cpu]=4 [cuda]=64)\nD=cuda\ngo --device $D ${N[$D]} ${N[cuda]}", "a.py": READS},
        {"a.sh": "N['cuda']=64\nD=cuda\ngo --device $D ${N[\"${D}\"]}", "a.py": READS},
        {
            "a.sh": """go '{"device": "cuda:1"}' '{"n":1,"device":"cuda"}' "{\\"device\\": \\"cuda\\"}" """,
            "a.py": READS,
        },
        {"a.sh": 'cat >a <<E\n{"device": "cuda"}\nE\n', "a.py": READS},
        {"a.sh": "D=cuda:1\n[[ $D =~ ^cuda && $D =~ ^(mps|cuda) && $D == *cuda* ]]\ngo --device $D", "a.py": READS},
        {"a.ini": "[cuda]\nn = 64", "a.py": "c = ConfigParser()\nc.getint(x.device.type, 'n')"},
    ],
    ids=[
        "toml-table",
        "hydra-override",
        "zip",
        "click",
        "expansion",
        "array",
        "array-item",
        "json-argument",
        "json-file",
        "regex",
        "ini-section",
    ],
)
def test_every_spelling_of_a_value_changes_together(files, tmp_path):
    npu_notebook.port(write_files(tmp_path, files), write=True)
    assert {name: (tmp_path / name).read_text() for name in files} == {
        name: text.replace("cuda", "npu") for name, text in files.items()
    }


@pytest.mark.parametrize(
    "source",
    [
        "name = spec.type(required=True)",
        "a = x.device.type\nb = a\nc = b\nd = c\ne = d\nname = e",
    ],
    ids=["not-a-tensors-type", "far-from-any-device"],
)
def test_getattr_with_a_name_that_is_not_plainly_a_device_is_left_alone(source, tmp_path):
    frame = npu_notebook.scan(write_files(tmp_path, {"a.py": f"x.cuda()\n{source}\ngetattr(env, name)"}))
    assert frame["action"].tolist() == ["rewrite"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.sh": 'KIND=$1\n[ "$KIND" = cuda ] && python main.py'},
        {"a.yaml": "cuda_visible_devices: '1'", "a.py": "print(config.cuda_visible_devices)"},
        {"a.yaml": "_target_: torch.amp.GradScaler\ndevice: cuda"},
        {"a.yaml": "run: pip list\n\tb: ["},
    ],
    ids=["own-word", "key-read-by-name", "target-with-a-device", "invalid-yaml-without-cuda"],
)
def test_launchers_and_settings_that_keep_their_meaning_are_not_reviewed(files, tmp_path):
    frame = npu_notebook.scan(write_files(tmp_path, {"main.py": MAIN, **files}))
    assert set(frame["action"]) == {"rewrite"}
