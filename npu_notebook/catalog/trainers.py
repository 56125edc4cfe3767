"""How the libraries that own the training loop are told to end it, and to go on with what follows."""

from collections.abc import Callable
from typing import Any


def _transformers(trainer: Any) -> None:
    trainer.control.should_training_stop = True


def _lightning(trainer: Any) -> None:
    trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None
    trainer.should_stop = True


def _mmengine(loop: Any) -> None:
    loop.stop_training = True


ENDINGS: dict[tuple[str, str], Callable[[Any], None]] = {
    ("transformers", "Trainer"): _transformers,
    ("lightning", "Trainer"): _lightning,
    ("pytorch_lightning", "Trainer"): _lightning,
    ("mmengine", "BaseLoop"): _mmengine,
}
"""By package and class. Any other library only finds that its DataLoader has ended."""
