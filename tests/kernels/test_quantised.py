"""bitsandbytes, through its plain torch kernels."""

import pytest

pytestmark = pytest.mark.kernels
QLORA = """
import torch, transformers, peft
config = transformers.LlamaConfig(vocab_size=64, hidden_size=64, intermediate_size=128, num_hidden_layers=1, num_attention_heads=2)
transformers.LlamaForCausalLM(config).save_pretrained("base")
options = transformers.BitsAndBytesConfig({})
model = transformers.AutoModelForCausalLM.from_pretrained("base", quantization_config=options, device_map={{"": "cuda:0"}})
assert type(model.model.layers[0].mlp.up_proj).__module__.startswith("bitsandbytes")
model = peft.get_peft_model(peft.prepare_model_for_kbit_training(model), peft.LoraConfig(target_modules=["q_proj"]))
optimizer = {}([each for each in model.parameters() if each.requires_grad])
tokens = torch.randint(64, (2, 16), device="cuda")
for _ in range(2):
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        pytest.param('load_in_4bit=True, bnb_4bit_quant_type="nf4"', "torch.optim.AdamW", id="NF4"),
        pytest.param("load_in_8bit=True", "torch.optim.AdamW", id="8 bits"),
    ],
)
def test_qlora_takes_its_steps_with_the_same_results(project, options, optimizer):
    project.write("job.py", QLORA.format(options, optimizer))
    report = project.check("job.py")
    assert report["verdict"] in ("ready", "slow")
    assert (report["steps"], report["results"], report["port"]) == (2, "same", "same")
