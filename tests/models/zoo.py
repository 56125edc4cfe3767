"""The models of three libraries, each built from its default settings, with inputs to try."""

import inspect
import itertools

import timm
import torch
import torchvision
import transformers
from transformers.models.auto import modeling_auto

from tests.models.results import BATCH, LAYERS, TOKENS

DEPTHS = ("num_hidden_layers", "num_layers", "encoder_layers", "decoder_layers", "num_decoder_layers", "depth")


def names():
    families = {min(timm.list_models(module=module), key=len, default="") for module in timm.list_modules()}
    vision = {}
    for name in torchvision.models.list_models():
        builder = torchvision.models.get_model_builder(name)
        if "quantization" not in builder.__module__:
            vision.setdefault(builder.__module__, name)
    return [
        *(f"timm {name}" for name in sorted(families - {""})),
        *(f"torchvision {name}" for name in sorted(vision.values())),
        *(f"transformers {name}" for name in sorted(modeling_auto.MODEL_MAPPING_NAMES)),
    ]


def build(name):
    """The model, and a function that gives the arguments to try."""
    library, _, model = name.partition(" ")
    return {"timm": of_timm, "torchvision": of_torchvision, "transformers": of_transformers}[library](model)


def of_timm(name):
    model = timm.create_model(name)
    return model, lambda: [((torch.rand(BATCH, *model.default_cfg.get("input_size", (3, 224, 224))),), {})]


def of_torchvision(name):
    builder = torchvision.models.get_model_builder(name)
    kind = builder.__module__.split(".")[2]
    model = builder(**{"weights_backbone": None} if kind in ("detection", "segmentation") else {})

    def inputs():
        size = 299 if kind == "inception" else 224
        images = torch.rand(BATCH, 3, *[16] * (kind == "video"), size, size)
        target = {
            "boxes": torch.tensor([[9.0, 9, 99, 99]]),
            "labels": torch.tensor([1]),
            "masks": torch.ones(1, size, size, dtype=torch.uint8),
            "keypoints": torch.full((1, 17, 3), 20.0),
        }
        given = {"detection": (list(images), [target] * BATCH), "optical_flow": (images, images)}
        return [(given.get(kind, (images,)), {})]

    return model, inputs


def shallow(config):
    """Layers repeat, so the first few are enough."""
    for name in DEPTHS:
        if isinstance(depth := vars(config).get(name), int) and depth > LAYERS:
            setattr(config, name, LAYERS)
            if len(vars(config).get("layer_types") or ()) == depth:
                config.layer_types = config.layer_types[:LAYERS]
    for each in vars(config).values():
        if isinstance(each, transformers.PretrainedConfig):
            shallow(each)
    return config


def of_transformers(name):
    config = shallow(transformers.AutoConfig.for_model(name))
    model = transformers.AutoModel.from_config(config)
    vision = getattr(config, "vision_config", None) or config

    def inputs():
        size = getattr(vision, "image_size", None) or 224
        size = (size, size) if isinstance(size, int) else tuple(size)
        image = torch.rand(BATCH, getattr(vision, "num_channels", 3), *size)
        video = image[:, None].repeat(1, getattr(vision, "num_frames", None) or 8, 1, 1, 1)
        length = min(TOKENS, getattr(config.get_text_config(), "max_position_embeddings", None) or TOKENS)
        tokens = torch.arange(BATCH * (length if length > 0 else TOKENS)).view(BATCH, -1) % 20 + 4
        mask = torch.ones_like(tokens)
        mask[1:, -2:] = 0
        bins = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", 80)
        text = {"input_ids": tokens, "attention_mask": mask}
        groups = [
            {**text, "pixel_values": image},
            text,
            {"input_ids": tokens},
            {"pixel_values": image},
            {"pixel_values": video},
            {"pixel_values_videos": video},
            {"input_values": torch.rand(BATCH, 16_000)},
            {"input_values": torch.rand(BATCH, 1, 16_000)},
            {"input_features": torch.rand(BATCH, bins, 3000)},
            {"input_features": torch.rand(BATCH, 300, bins)},
        ]
        taken = inspect.signature(model.forward).parameters
        more = {"decoder_input_ids": tokens} if "decoder_input_ids" in taken else {}
        more |= {"use_cache": False} if "use_cache" in taken else {}
        return [((), group | more) for group in groups if group.keys() <= taken.keys()]

    return model, inputs


def loss_of(output):
    def tensors(value):
        if isinstance(value, dict | list | tuple):
            return itertools.chain.from_iterable(map(tensors, value.values() if isinstance(value, dict) else value))
        return [value] if isinstance(value, torch.Tensor) and value.requires_grad else []

    return torch.stack([each.float().mean() for each in tensors(output)]).sum()
