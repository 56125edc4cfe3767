"""The facts of shapes only: its rows in the call log, by their `argument`, and what writes files unseen."""

GUESSES = {
    "made-up value": "Shapes only: this value was never computed, so the program read a placeholder.",
    "made-up size": "Shapes only: the size of this result depends on values that were never computed.",
}
FILES = {
    "not saved": "Shapes only: nothing was written, because the values were never computed.",
    "file kept": "Shapes only: this file was there before, so it was left as it is.",
    "not uploaded": "Shapes only: nothing was sent to the model hub.",
}

WRITERS_IN_C = {
    "cv2": {"imwrite": (0, "filename")},
    "pyarrow.parquet": {"write_table": (1, "where")},
    "safetensors": {"serialize_file": (1, "filename")},
    "torch.profiler.profiler": {"_KinetoProfile.export_chrome_trace": (1, "path")},
}
"""Functions whose writes Python does not see, each with the position and the name of its path."""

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
    "transformers.modeling_utils": ("PreTrainedModel.save_pretrained",),
    "transformers.trainer": ("Trainer._save_checkpoint", "Trainer.save_model"),
}
"""By module: functions that write a checkpoint. Without its weights, a real run would try to resume from it."""
