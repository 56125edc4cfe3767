import pytest

from tests.porting.helpers import HEAD


def reviews(frame):
    return frame[frame["action"] == "review"][["line", "rule"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from stable_baselines3 import PPO, SAC", [[1, "import stable_baselines3"]]),
        ("import timm.data\ntimm.data.create_loader(data)", [[1, "import timm"]]),
        ("import timm\ntimm.create_model('a')", []),
        ("import xgboost\nd = 'cuda'\nx.to(d)\nxgboost.XGBClassifier(device=d)", [[4, "device-for-cuda-library"]]),
        ("d = 'cuda'\nx.to(d)\nTrainer(accelerator=d)", [[3, "device-for-cuda-library"]]),
        ("faiss.StandardGpuResources()", [[1, "StandardGpuResources"]]),
        ("import os\nx.to(os.environ['TARGET'])", [[2, "device-from-outside"]]),
        ("import os\nx.to(os.environ.get('DEVICE', 'cuda'))", []),
        ("load(attn_implementation='flash_attention_2')", []),
    ],
    ids=["sb3", "timm-loader", "timm-model", "xgboost", "lightning", "faiss", "no-default", "default", "flash"],
)
def test_what_the_transfer_did_for_a_library_is_named(source, expected, ported):
    assert reviews(ported(source).frame) == expected


def test_the_cuda_provider_is_not_left_behind_a_check_for_the_npu(ported):
    text, frame = ported(HEAD + 'providers = ["CUDAExecutionProvider"] if torch.cuda.is_available() else []')
    assert text == HEAD + 'providers = ["CANNExecutionProvider"] if torch.npu.is_available() else []'
    assert reviews(frame) == [[4, "onnx-provider"]]


def test_where_graphs_are_used_an_unknown_object_moves_with_to(ported):
    assert ported("import torch_geometric\nbatch.cuda()").text == 'import torch_geometric\nbatch.to("npu")'


@pytest.mark.parametrize(
    ("package", "handler", "expected"),
    [
        ("cupy", "cupy = None", ("approximate", "review")),
        ("cupy", "raise RuntimeError('install it')", ("unsupported", "review")),
        ("cupy", "sys.exit(1)", ("unsupported", "review")),
        ("flash_attn", "flash_attn = None", ("approximate", "none")),
        ("flash_attn", "raise", ("unsupported", "review")),
        ("flash_attn; flash_attn.flash_attn_func", "raise", ("approximate", "rewrite")),
        ("apex.amp", "raise", ("unsupported", "review")),
    ],
    ids=[
        "optional",
        "raises",
        "exits",
        "optional-with-substitute",
        "never-called",
        "substituted",
        "not-in-the-substitute",
    ],
)
def test_an_import_whose_handler_stops_the_program_is_not_optional(package, handler, expected, ported):
    frame = ported(f"try:\n    import {package}\nexcept ImportError:\n    {handler}\n").frame
    assert tuple(frame.iloc[0][["status", "action"]]) == expected


@pytest.mark.parametrize("call", ["clip.load(name, device)", "whisper.load_model(name, device)"])
def test_a_device_that_is_passed_by_position_needs_no_review(call, ported):
    assert ported(f"import clip, whisper\n{call}").frame.empty
