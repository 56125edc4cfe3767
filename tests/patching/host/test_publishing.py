"""The hub is a server on the loopback address, which notes every request."""

import http.server
import json
import textwrap
import threading

import pytest

from npu_notebook import check
from tests.support.processes import command, run

UPLOADS = """
    import huggingface_hub as hub
    from huggingface_hub import upload_folder
    name = hub.create_repo("me/model", exist_ok=True).repo_id
    hub.HfApi().upload_file(path_or_fileobj=b"x", path_in_repo="a", repo_id=name)
    upload_folder(repo_id=name, folder_path=".", run_as_future=True).result()
    hub.ModelCard("---\\nlicense: mit\\n---\\n").push_to_hub(name)
    hub.delete_repo("me/other")
    assert not hub.repo_exists("me/read")
"""


@pytest.fixture
def requests(tmp_path, monkeypatch):
    seen = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.command)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_POST = do_PUT = do_DELETE = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.chdir(tmp_path)
        (tmp_path / "upload.py").write_text(textwrap.dedent(UPLOADS))
        yield seen
        server.shutdown()


def test_outside_a_trial_the_hub_hears_of_it(requests):
    run("upload.py", check=False)
    assert "POST" in requests


def test_an_upload_is_recorded_and_not_made(requests):
    result = check("upload.py", port=False)
    assert set(requests) == {"GET"}
    assert result.uploads == ("me/model", "me/other")


@pytest.mark.slow
def test_a_trainer_that_pushes_sends_nothing(requests, tmp_path):
    (tmp_path / "train.py").write_text(
        textwrap.dedent("""
        import torch
        from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
        model = BertForSequenceClassification(BertConfig(num_hidden_layers=1, hidden_size=24, vocab_size=9))
        options = TrainingArguments("out", max_steps=2, save_steps=1, push_to_hub=True, hub_model_id="me/bert")
        trainer = Trainer(model, options, train_dataset=[{"input_ids": torch.arange(8), "labels": 1}] * 16)
        trainer.train()
        trainer.push_to_hub()
        model.push_to_hub("me/final")
    """)
    )
    result = check("train.py", port=False)
    assert result.verdict != "blocked"
    assert set(requests) <= {"GET"}
    assert result.uploads == ("me/bert", "me/final")


def test_a_tracker_is_off_whatever_the_program_asks_for(tmp_path):
    (tmp_path / "wandb.py").write_text(
        "import os\ndef init(project=None, mode=None): return mode, os.environ['WANDB_MODE']"
    )
    (tmp_path / "job.py").write_text(
        "import json, os\nos.environ['WANDB_MODE'] = 'online'\nimport wandb\nprint(json.dumps(wandb.init('a', 'online')))"
    )
    assert json.loads(command("run", "--shapes-only", "job.py", cwd=tmp_path).stdout) == ["disabled", "disabled"]
