"""The resumable state of a training run, and its checkpoint file."""

import json
from copy import deepcopy
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from scenewright.nn.backbones import PretrainedNetwork
from scenewright.training.config import TrainingConfig
from scenewright.training.history import LossBuffer, LossHistory
from scenewright.training.module import TrainingModule
from scenewright.training.muon import Muon, is_muon_parameter

BEST_PREFIX = "best_model."


class TrainingState:
    """The weights, their EMA, the best EMA so far, the optimizers and the loss history.

    The random state and the data order are derived from `step`, so neither is stored.
    """

    def __init__(self, module: TrainingModule, config: TrainingConfig) -> None:
        self.config = config
        self.step = 0
        self.history: LossHistory = []
        self.loss_buffer = LossBuffer(config.lr)
        self.module = module
        self.model = module.model
        self.ema_model = deepcopy(self.model).eval().requires_grad_(False)
        self.best_weights: dict[str, Tensor] = {}  # Empty without a validation loss.
        self._ema_targets = _list_float_tensors(self.ema_model)

        self.parameters = [weight for weight in module.parameters() if weight.requires_grad]
        muon_parameters = set(
            filter(is_muon_parameter, self.parameters) if config.muon_lr_scale else ()
        )
        self.adam = torch.optim.AdamW(
            [weight for weight in self.parameters if weight not in muon_parameters],
            config.lr,
            config.betas,
            weight_decay=config.weight_decay,
            fused=True,
        )
        self.muon = Muon(
            [weight for weight in self.parameters if weight in muon_parameters], config.weight_decay
        )
        self._optimizer_states = [
            (self.muon if weight in muon_parameters else self.adam).state[weight]
            for weight in self.parameters
        ]
        trained_children = {
            name: child
            for name, child in module.named_children()
            if not isinstance(child, PretrainedNetwork)
        }
        self._saved_modules = nn.ModuleDict({**trained_children, "ema_model": self.ema_model})

    def step_optimizers(self) -> None:
        """Apply and clear the gradients, update the EMA, and increment `step`."""
        for optimizer, lr_scale in (self.adam, 1), (self.muon, self.config.muon_lr_scale):
            optimizer.param_groups[0]["lr"] = lr_scale * self.config.compute_lr(self.step)
            optimizer.step()
            optimizer.zero_grad()
        self._update_ema()
        self.step += 1

    def update_best_weights(self) -> None:
        weights = self.ema_model.state_dict()
        self.best_weights = {name: tensor.clone() for name, tensor in weights.items()}

    @torch.no_grad()
    def _update_ema(self) -> None:
        """The decay warms up from 0, which removes the initial weights from the EMA."""
        decay = min(self.config.ema_decay, self.step / (self.step + 9))
        torch._foreach_lerp_(self._ema_targets, _list_float_tensors(self.model), 1 - decay)

    def save_checkpoint(self, path: Path) -> None:
        """Replace `path` atomically, so a killed process leaves the old or the new checkpoint."""
        self.loss_buffer.copy_to_host()  # Raises before a diverged state is saved.
        tensors: dict[str, Tensor] = dict(self._saved_modules.state_dict())
        tensors |= {BEST_PREFIX + name: tensor for name, tensor in self.best_weights.items()}
        for index, optimizer_state in enumerate(self._optimizer_states):
            for name, tensor in optimizer_state.items():
                tensors[f"optimizer.{index}.{name}"] = tensor
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        metadata = {
            "step": str(self.step),
            "curve": json.dumps(self.history),
            "window": json.dumps(self.loss_buffer.host_losses),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        # safetensors streams only to a path, so `open_atomic` would need a copy in memory.
        temporary_path = path.with_suffix(".partial")
        save_file(tensors, temporary_path, metadata)
        temporary_path.replace(path)

    def load_checkpoint(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.step = int(metadata["step"])
        self.history = json.loads(metadata["curve"])
        self.loss_buffer.host_losses = json.loads(metadata["window"])
        best_keys = [key for key in tensors if key.startswith(BEST_PREFIX)]
        self.best_weights = {key.removeprefix(BEST_PREFIX): tensors.pop(key) for key in best_keys}
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, index, name = key.split(".")
            parameter, tensor = self.parameters[int(index)], tensors.pop(key)
            # Fused AdamW iterates over raw memory, so a moment needs its parameter's strides.
            target = tensor.to(parameter.device) if name == "step" else torch.empty_like(parameter)
            self._optimizer_states[int(index)][name] = target.copy_(tensor)
        self._saved_modules.load_state_dict(tensors)


def _list_float_tensors(model: nn.Module) -> list[Tensor]:
    tensors = (*model.parameters(), *model.buffers())
    return [tensor for tensor in tensors if tensor.is_floating_point()]
