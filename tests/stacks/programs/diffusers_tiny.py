import importlib.util

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    DDPMScheduler,
    DPMSolverMultistepScheduler,
    EulerDiscreteScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from diffusers.utils import is_torch_npu_available


def make():
    unet = UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=8,
        attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    )
    vae = AutoencoderKL(block_out_channels=(8,), norm_num_groups=4, latent_channels=4)
    return StableDiffusionPipeline(
        vae=vae,
        unet=unet,
        text_encoder=None,
        tokenizer=None,
        scheduler=DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def call(pipe):
    e = torch.randn(1, 4, 8, device="cuda", dtype=pipe.unet.dtype)
    return pipe(
        prompt_embeds=e,
        negative_prompt_embeds=e * 0,
        num_inference_steps=2,
        generator=torch.Generator("cuda").manual_seed(0),
        output_type="pt",
    ).images


pipe = make().to("cuda", torch.float16)
print("DEVICE ddim", call(pipe).device)
for s in EulerDiscreteScheduler, DPMSolverMultistepScheduler:
    pipe.scheduler = s.from_config(pipe.scheduler.config)
    print("DEVICE", s.__name__, call(pipe).device)
pipe = make()
pipe.enable_model_cpu_offload()
print("DEVICE offload", call(pipe).device)
acc = Accelerator(mixed_precision="fp16")
unet = make().unet
unet.enable_gradient_checkpointing()
opt = torch.optim.AdamW(unet.parameters())
unet, opt = acc.prepare(unet, opt)
x = torch.randn(2, 4, 8, 8, device=acc.device)
n = torch.randn_like(x)
t = torch.randint(0, 1000, (2,), device=x.device)
loss = F.mse_loss(unet(DDPMScheduler().add_noise(x, n, t), t, torch.randn(2, 4, 8).cuda()).sample.float(), n)
acc.backward(loss)
acc.clip_grad_norm_(unet.parameters(), 1.0)
opt.step()
print("DEVICE train", loss.device, loss.item())

assert is_torch_npu_available() or not importlib.util.find_spec("torch_npu"), (
    "on the chip diffusers takes its NPU branches, and here it did not"
)
