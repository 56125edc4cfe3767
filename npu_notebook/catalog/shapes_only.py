"""The facts of shapes only: its rows in the call log, by their `argument`, and what saves weights."""

GUESSES = {
    "made-up value": "Shapes only: this value was never computed, so the program read a placeholder.",
    "made-up size": "Shapes only: the size of this result depends on values that were never computed.",
}
FILES = {
    "not saved": "Shapes only: nothing was written, because the values were never computed.",
    "file kept": "Shapes only: this file may hold real weights, so it was left as it is.",
}

WEIGHT_SUFFIXES = (
    *(".bin", ".ckpt", ".distcp", ".gguf", ".h5", ".msgpack", ".npy", ".npz", ".onnx", ".pickle", ".pkl"),
    *(".pt", ".pt2", ".pth", ".safetensors", ".tar"),
)
"""A file with such a name may hold real weights."""

WEIGHT_HEADERS = ((0, b"PK\x03\x04"), (0, b"\x80"), (0, b"\x93NUMPY"), (0, b"\x89HDF"), (0, b"GGUF"), (8, b'{"'))
"""So may a file with such bytes at such an offset: zip, pickle, NumPy, HDF5, GGUF and safetensors."""

REPORT_SUFFIXES = (
    *(".csv", ".gif", ".html", ".jpeg", ".jpg", ".json", ".jsonl", ".lock", ".log", ".md", ".mp4", ".pdf", ".png"),
    *(".py", ".svg", ".txt", ".wav", ".xlsx", ".yaml", ".yml"),
)
"""A file with such a name holds no weights."""

SAVERS = {
    "accelerate.accelerator": ("Accelerator.save_model", "Accelerator.save_state"),
    "diffusers.models.modeling_utils": ("ModelMixin.save_pretrained",),
    "diffusers.pipelines.pipeline_utils": ("DiffusionPipeline.save_pretrained",),
    "lightning.pytorch.trainer.trainer": ("Trainer.save_checkpoint",),
    "peft.peft_model": ("PeftModel.save_pretrained",),
    "pytorch_lightning.trainer.trainer": ("Trainer.save_checkpoint",),
    "torch.distributed.checkpoint.state_dict_saver": ("_save_state_dict",),
    "torch.export": ("save",),
    "torch.jit": (
        *("save", "save_jit_module_to_flatbuffer", "ScriptFunction.save"),
        *("RecursiveScriptModule.save", "RecursiveScriptModule._save_for_lite_interpreter"),
        *("ScriptModule.save", "ScriptModule._save_for_lite_interpreter"),
    ),
    "torch.onnx": ("export",),
    "transformers.modeling_utils": ("PreTrainedModel.push_to_hub", "PreTrainedModel.save_pretrained"),
    "transformers.trainer": ("Trainer._save_checkpoint", "Trainer.push_to_hub", "Trainer.save_model"),
}
"""By module: functions that write a model. Many also replace or remove the files around it, so none of them runs."""
