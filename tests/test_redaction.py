import pytest

import npu_notebook
from npu_notebook.redaction import redact, redacted_start, secrets_among

S = "s3cr3tV4lue"
SECRETS = [
    f"hf_{S}{'a' * 20}",
    f"key is sk-proj-{S}{'a' * 20}.",
    f"git clone https://me:{S}@example.org/a.git",
    f"postgres://:{S}@db/x",
    f"https://example.org/f?token={S}&a=1",
    f"https://example.org/f?a=1&sig={S}",
    f"Authorization: Bearer {S}",
    f"python train.py --hf-token {S} --lr 1",
    f"python train.py --api_key={S}",
    f"python train.py --password '{S} b'",
    f"python train.py hub.token={S}",
    f"WANDB_API_KEY={S} CUDA_VISIBLE_DEVICES=0 python train.py",
    f'export DB_PASSWORD="{S}"',
    f"PGPASSWORD={S} psql",
    f"TOKEN=${{HF_TOKEN:-{S}}}",
    f"ENV HF_TOKEN {S}",
    f'api_key: str = "{S}"',
    f"load(name, token='{S}').cuda()",
    f'os.environ["OPENAI_API_KEY"] = "{S}"',
    f'os.environ.get("HF_TOKEN", "{S}")',
    f'parser.add_argument("--token", type=str, default="{S}")',
    f'run(["train", "--token", "{S}"])',
    f'wandb.login(key="{S}")',
    f'command = "upload --token {S}"',
    f'{{"name": "a", "clientSecret": "{S}"}}',
    f"Namespace(lr=1, wandb_key='{S}')",
    f"  password: {S}",
    f"password = {S}",
    f'wandb.login(relogin=True, key="{S}")',
    f"%env WANDB_API_KEY {S}",
    f"  wandb_api_key ........ {S}",
    f'api_key = args.api_key or "{S}"',
    f'api_key = (\n    "{S}")',
    f"API_KEY_2={S} DB_PASSWORD_PROD={S} run",
    f'connect(pwd="{S}", password="${S.lower()}{S}")',
    f"curl -u me:{S} example.org",
    f"{S}{'A' * 53}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{S}\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    "token = tokens.cuda()",
    "key = key.cuda()",
    "model(token=ids, mask=m) if not token: return",
    "def step(self, token: LongTensor, reg_token: Parameter):",
    'STATE_DICT_KEY = "model_state_dict_ema"',
    "ms/token: 12.5, fwd_pass: 0.25s, Unexpected token: foo",
    "runs/sk-learn-classification-baseline/",
    'tokenizer = load("gpt2", pad_token="<pad>", eos_token="</s>", unk_token="unknown")',
    "generate(max_tokens=512, eos_token_id=2, token=token)",
    "def forward(self, token: torch.Tensor, key: Tensor):",
    "self.cls_token = nn.Parameter(torch.zeros(1).cuda())",
    'print("token:", token.cuda(), "done")',
    "f(token=token.cuda(), use_auth_token=True)",
    'if token == "cuda":',
    "python train.py --tokenizer gpt2 --max-tokens 100 --token $HF_TOKEN",
    'parser.add_argument("--token", "-t", help="a token")',
    "https://example.org:8080/a/b@main",
    "TOKENIZERS_PARALLELISM=false PWD=/home/me/project",
    "risk-assessment-of-long-model-names",
]


@pytest.mark.parametrize("text", SECRETS)
def test_a_secret_is_masked_and_the_lines_stay(text):
    assert S not in redact(text)
    assert redact(text).count("\n") == text.count("\n")
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_code_is_left_alone(text):
    assert redact(text) == text


def test_the_value_of_a_secret_is_masked_wherever_it_appears(monkeypatch):
    monkeypatch.setenv("MY_SERVICE_KEY", f"{S}{S}")
    known = secrets_among(["--password", "correct horse", "--name", "battery staple"])
    assert redact(f"{S}{S}, correct horse, battery staple", known) == "***, ***, battery staple"


def test_a_cut_leaves_no_part_of_a_secret():
    assert redacted_start(f"a hf_{S}{'a' * 20}", 12) == "a ***"


def test_a_scan_and_an_explanation_are_masked_and_a_diff_is_not(tmp_path):
    (tmp_path / "a.py").write_text(f"import torch\nload(token='{S}').cuda()\n")
    assert S not in npu_notebook.scan(tmp_path).to_json()
    assert S in npu_notebook.port(tmp_path).diff
    found = npu_notebook.explain(f"--token {S} {'.' * 150} NPU out of memory. Tried to allocate 2 GiB")
    assert len(found) == 1
    assert S[-4:] not in found.to_json()


@pytest.mark.isolated
@pytest.mark.parametrize("magic", ["%%npu_trace", "%%npu_profile", "%%npu_memory"])
def test_a_cells_view_is_masked(magic):
    from tests.support.notebook import with_transfer

    notebook = with_transfer()
    view = notebook.run(f"{magic}\ntoken = '{S}'; x = torch.ones(2).cuda() + 1")
    assert "token" in (shown := notebook.shown + (view.html() if view else ""))
    assert S not in shown
