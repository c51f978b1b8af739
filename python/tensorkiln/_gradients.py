from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from tensorkiln import _core

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


@dataclass(frozen=True)
class Gradients:
    """Adds an output "NAME.grad" for each name in `wrt`.

    Attributes:
        of: A float output of the model. If it has several elements, their sum is differentiated.
        wrt: Float inputs or initializers.
    """

    of: str
    wrt: Sequence[str]


@dataclass(frozen=True)
class SGD:
    """As `torch.optim.SGD`. A string as the rate names a new input that gives it."""

    learning_rate: float | str = 1e-3
    _: KW_ONLY
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


@dataclass(frozen=True)
class Adagrad:
    """As `torch.optim.Adagrad`. A string as the rate names a new input that gives it."""

    learning_rate: float | str = 1e-2
    _: KW_ONLY
    epsilon: float = 1e-10
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Adam:
    """As `torch.optim.Adam`. A string as the rate names a new input that gives it."""

    learning_rate: float | str = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    decoupled_weight_decay: bool = False


@dataclass(frozen=True)
class Training:
    """Makes each run take one step of the optimizer, after it has computed the model's outputs.

    Attributes:
        loss: A float output of the model. If it has several elements, their sum is minimized.
        weights: The float32 initializers to train.
        unit_rows: Those of `weights` whose rows are scaled to length 1 after each step.
        assign: Other float32 initializers, such as running means, and the output that each step
            sets each to.
    """

    loss: str
    weights: Sequence[str]
    optimizer: SGD | Adagrad | Adam = SGD()
    _: KW_ONLY
    unit_rows: Sequence[str] = ()
    assign: Mapping[str, str] = field(default_factory=dict)


def set_options(
    options: _core.CompileOptions, gradients: Gradients | None, training: Training | None
) -> None:
    if gradients is not None:
        _expect("gradients", gradients, Gradients)
        _core.set_gradients(options, gradients)
    if training is not None:
        _expect("training", training, Training)
        _expect("optimizer", training.optimizer, SGD, Adagrad, Adam)
        _core.set_training(options, training)


def _expect(name: str, value: object, *classes: type) -> None:
    if not isinstance(value, classes):
        wanted = " or ".join(f"tensorkiln.{each.__name__}" for each in classes)
        raise _core.Error(f"{name} must be a {wanted}, but is {type(value).__name__}")
