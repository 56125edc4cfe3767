"""Trains real models for two steps, each with one fault if the argument says so. A thread for each keeps them apart."""

import sys
import threading

import torch
import transformers

SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
MODELS = {
    "llama": ("LlamaForCausalLM", {**SIZES, "num_key_value_heads": 2, "initializer_range": 0.2}),
    "mixtral": ("MixtralForCausalLM", {**SIZES, "num_key_value_heads": 2, "num_local_experts": 4}),
    "bert": ("BertForMaskedLM", {**SIZES, "initializer_range": 0.2}),
    "gpt2": ("GPT2LMHeadModel", {"vocab_size": 64, "n_embd": 32, "n_layer": 2, "n_head": 4}),
    "t5": (
        "T5ForConditionalGeneration",
        {"vocab_size": 64, "d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "decoder_start_token_id": 0},
    ),
}


def setting(name, change):
    return lambda module: setattr(module, name, change(getattr(module, name)))


def argument(name, change):
    def hook(module, args, kwargs):
        return args, {**kwargs, name: change(kwargs[name])}

    return lambda module: module.register_forward_pre_hook(hook, with_kwargs=True)


def in_forward(change):
    def plant(module):
        forward = module.forward
        module.forward = lambda *args, **kwargs: change(forward(*args, **kwargs))

    return plant


def stale():
    first = []
    return in_forward(lambda new: first.append(new.detach()) or new + (first[0] - new).detach())


def flipped(mask):
    return ~mask if mask.dtype == torch.bool else (mask == 0) * mask.min()


def interleaved(table):
    return tuple(each[..., : each.shape[-1] // 2].repeat_interleave(2, -1) for each in table)


def one_token(x):
    return torch.cat([x[:, :-1], x[:, -2:-1]], 1)


FAULTS = {
    "a mask's sense": ("bert", "bert.encoder.layer.1.attention.self", argument("attention_mask", flipped)),
    "no padding mask": ("bert", "bert.encoder.layer.0.attention.self", argument("attention_mask", lambda mask: None)),
    "a causal mask's sense": ("llama", "model.layers.1.self_attn", argument("attention_mask", flipped)),
    "no causal mask": ("gpt2", "transformer.h.1.attn", argument("attention_mask", lambda mask: torch.ones_like(mask))),
    "a dropped bias": (
        "t5",
        "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
        in_forward(lambda x: x * 0),
    ),
    "attention's scale": ("llama", "model.layers.0.self_attn", setting("scaling", lambda scale: scale**2)),
    "a scale by 1%": ("bert", "bert.encoder.layer.1.intermediate.dense", in_forward(lambda x: x * 1.01)),
    "a norm's epsilon": ("gpt2", "transformer.h.0.ln_1", setting("eps", lambda eps: 1e-4)),
    "a norm by 1 + weight": ("llama", "model.layers.1.input_layernorm", in_forward(lambda x: 2 * x)),
    "the rotary form": ("llama", "model.rotary_emb", in_forward(interleaved)),
    "the rotary sign": ("mixtral", "model.rotary_emb", in_forward(lambda table: (table[0], -table[1]))),
    "the rotary base": ("llama", "model.rotary_emb", setting("inv_freq", lambda each: each**1.5)),
    "a lost gradient": ("llama", "model.layers.1.mlp.up_proj", in_forward(torch.Tensor.detach)),
    "a lost gradient of a table": ("bert", "bert.embeddings.position_embeddings", in_forward(torch.Tensor.detach)),
    "half a gradient": ("gpt2", "transformer.h.1.mlp.c_fc", in_forward(lambda x: (x + x.detach()) / 2)),
    "a stale value": ("llama", "model.layers.0.mlp.gate_proj", stale()),
    "a stale token": ("t5", "decoder.block.1.layer.1.EncDecAttention.k", in_forward(one_token)),
    "swapped heads": ("llama", "model.layers.1.self_attn.v_proj", in_forward(lambda x: x.roll(8, -1))),
    "one expert too few": ("mixtral", "model.layers.1.mlp.gate", setting("top_k", lambda count: 1)),
    "a NaN": ("gpt2", "transformer.h.0.mlp.act", in_forward(lambda x: x.sqrt())),
}


def train(kind, path, plant):
    torch.manual_seed(0)
    name, sizes = MODELS[kind]
    model = getattr(transformers, name)(transformers.AutoConfig.for_model(kind, **sizes)).cuda().train()
    if sys.argv[1] == "faulty":
        plant(model.get_submodule(path))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        tokens = torch.randint(64, (2, 12)).cuda()
        mask = (torch.arange(12) < torch.tensor([[12], [7]])).long().cuda()
        model(input_ids=tokens, attention_mask=mask, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    for title, fault in FAULTS.items():
        (thread := threading.Thread(target=train, args=fault, name=title)).start()
        thread.join()
