import pytest

import npu_notebook
from tests.porting.helpers import write_files


def port(folder, files, **options):
    return npu_notebook.port(write_files(folder, files), write=True, **options).frame


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "python a.py --device=cuda:$RANK model.device=cuda --dist-backend 'nccl'\n"),
        ("a.slurm", '#SBATCH -N 1\nsrun bash -c "python a.py --device cuda"\n'),
        ("launch", "#!/usr/bin/env bash\nARGS=(--device cuda)\n"),
        ("Makefile", "DEVICE ?= cuda\nrun:\n\tpython a.py --device $(DEVICE)\n"),
        ("Dockerfile", 'ENV DEVICE cuda\nCMD ["python","a.py","--device","cuda"]\n'),
        ("b.sh", 'cat > a.yaml <<EOF\ndevice: cuda\nEOF\necho "backend: nccl" >> a.yaml\n'),
        ("a.ini", "[train]\rdevice\u00a0= cuda\r"),
        (".env", "DEVICE=cuda\n"),
        ("vars", "# Sourced by the launcher.\n\nexport DEVICE=cuda\n"),
        ("a.yaml", "command: python a.py --device cuda\nargs: [--device, cuda]\ndevice: ${oc.env:D,cuda}\n"),
        ("a.json", '{\n  // a comment\n  "devices": ["cuda:0", "cuda:1"], "backend": "nccl"\n}'),
        ("a.toml", "train.device = 'cuda'\n"),
        ("a.cfg", "[train]\ndevice: cuda  ; fast\n"),
    ],
)
def test_a_device_in_a_launcher_or_in_settings_is_rewritten(name, text, tmp_path):
    port(tmp_path, {name: text})
    assert (tmp_path / name).read_bytes().decode() == text.replace("cuda", "npu").replace("nccl", "hccl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "device: cuda # 设备\r\n"), ("a.sh", "DEVICE=cuda # 设备\r\n")], ids=["yaml", "shell"]
)
def test_every_other_byte_stays(name, text, encoding, tmp_path):
    port(tmp_path, {name: text.encode(encoding)})
    assert (tmp_path / name).read_bytes() == text.replace("cuda", "npu").encode(encoding)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "# CUDA_VISIBLE_DEVICES=1 python a.py --device cuda\ncd cuda\necho cuda\nOUT=runs/cuda\n"),
        ("a.sh", "DEVICE=cuda  # npu: ignore\n"),
        ("a.yaml", "name: cuda\ndescription: pass --device cuda\n"),
        ("vocab.json", '{"cuda": 7, "nccl": 8}'),
    ],
    ids=["shell", "ignore-mark", "yaml", "vocabulary"],
)
def test_other_words_are_left_alone(name, text, tmp_path):
    assert port(tmp_path, {name: text}).empty


@pytest.mark.parametrize(
    ("before", "after", "style"),
    [
        ("export CUDA_VISIBLE_DEVICES=3,2", "export ASCEND_RT_VISIBLE_DEVICES=2,3", "ascend"),
        ("CUDA_VISIBLE_DEVICES= python a.py", "ASCEND_RT_VISIBLE_DEVICES=-1 python a.py", "ascend"),
        ("echo $CUDA_VISIBLE_DEVICES 3,2", "echo $ASCEND_RT_VISIBLE_DEVICES 3,2", "ascend"),
        ('CUDA_VISIBLE_DEVICES="$1" go', 'ASCEND_RT_VISIBLE_DEVICES="$1" CUDA_VISIBLE_DEVICES="$1" go', "portable"),
        ("printenv CUDA_VISIBLE_DEVICES | wc", "printenv ASCEND_RT_VISIBLE_DEVICES | wc", "ascend"),
        ("setenv CUDA_VISIBLE_DEVICES 3,2", "setenv ASCEND_RT_VISIBLE_DEVICES 2,3", "ascend"),
    ],
    ids=["order", "none", "read", "portable", "printenv", "setenv"],
)
def test_a_shell_sets_ascends_variable(before, after, style, tmp_path):
    port(tmp_path, {"a.sh": before}, style=style)
    assert (tmp_path / "a.sh").read_text() == after


@pytest.mark.parametrize(
    ("name", "text", "rule"),
    [
        ("Dockerfile", "FROM nvidia/cuda:12.4.0-devel-ubuntu22.04", "cuda-image"),
        ("compose.yml", "runtime: nvidia", "container-gpus"),
        ("a.sbatch", "#SBATCH --gres=gpu:4", "scheduler-gpus"),
        ("a.sh", "module load CUDA/12.1", "cuda-toolkit"),
        ("a.sh", "pip install flash-attn", "import flash_attn"),
        ("a.sh", "N=$(nvidia-smi -L | wc -l)", "nvidia-smi"),
        ("a.sh", "python -c 'import torch; torch.cuda.device_count()'", "python-in-shell"),
        ("a.sh", "GPUS=1,0", "device-order"),
        ("a.sh", "go --gpus '0, 1'", "device-order"),
        ("a.yaml", "gpu_ids: [1, 0]", "device-order"),
        ("a.yaml", "gpu_ids:\n  - 1\n  - 0", "device-order"),
        ("a.yaml", "mode: cuda", "device-string"),
        ("a.yaml", "device: cuda\n\tb: [", "unparsed"),
        ("results.json", '{"device": "cuda"}', "device-string"),
        ("requirements.txt", "torch==2.1.0+cu118 \\\n    --hash=sha256:abc", "pip install"),
        ("requirements.txt", "git+https://example.com/NVIDIA/apex.git#egg=apex", "import apex"),
        ("requirements.txt", "-e git+https://example.com/a/flash-attention.git@v2", "import flash_attn"),
        ("requirements.txt", "https://example.com/flash_attn-2.6+cu123-cp311-linux_x86_64.whl", "import flash_attn"),
        ("requirements.txt", "jax[cuda12]>=0.4", "cuda-requirement"),
        ("requirements.txt", "onnxruntime-gpu", "import onnxruntime"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ncupy = "^13"', "import cupy"),
    ],
)
def test_what_needs_a_manual_change_is_reported_and_not_changed(name, text, rule, tmp_path):
    frame = port(tmp_path, {name: text})
    assert frame[["rule", "action"]].to_numpy().tolist() == [[rule, "review"]]
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_every_kind_of_line_end_is_read_and_kept(end, tmp_path):
    lines = end.join(["# Train.", "nvidia-smi", "pip install apex", "python train.py --device cuda", ""])
    frame = port(tmp_path, {"a.sh": lines})
    assert frame["line"].tolist() == [2, 3, 4]
    after = lines.replace("nvidia-smi", "npu-smi info").replace("cuda", "npu")
    assert (tmp_path / "a.sh").read_bytes() == after.encode()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["requirements.txt", "a.sh", "a.yaml"])
def test_utf_16_with_no_byte_order_mark_is_reported(name, encoding, tmp_path):
    (note,) = port(tmp_path, {name: "cuda-python\n".encode(encoding)})["note"]
    assert "Save it as UTF-8" in note


def test_a_list_of_devices_in_order_is_left_alone(tmp_path):
    assert port(tmp_path, {"a.yaml": "gpu_ids: [0, 1]\ngpu_memory: [2, 1]\n# gpus: 1,0", "a.sh": "GPUS=2,10"}).empty


def test_a_default_list_of_devices_out_of_order_is_reviewed(tmp_path):
    source = "parser.add_argument('--gpus', default='1,0')\nos.environ['CUDA_VISIBLE_DEVICES'] = args.gpus"
    assert port(tmp_path, {"a.py": source})["rule"].tolist() == ["device-order", "os.environ"]


def test_a_sourced_file_that_is_not_read_is_reviewed_if_it_names_cuda(tmp_path):
    files = {"a.sh": '. ./plain.rc\nsource "$HERE/a.rc"', "plain.rc": "N=1", "a.rc": "export CUDA_VISIBLE_DEVICES=1"}
    assert port(tmp_path, files)[["line", "rule"]].to_numpy().tolist() == [[2, "sourced-file"]]
