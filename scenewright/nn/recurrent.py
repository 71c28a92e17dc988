"""Single-layer, batch-first recurrent layers that torch.compile traces and that never use fp16.

They have the parameters and kernels of `nn.LSTM` and `nn.GRU`, whose instances torch.compile
rejects. On CUDA they compute in fp32: autocast runs cuDNN's RNNs in fp16 even when its dtype is
bf16, and without a loss scaler small gradients would underflow to zero.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn


class _RecurrentLayer(nn.RNNBase):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.flatten_parameters()  # A deep copy splits the single buffer that cuDNN requires.

    def _run_kernel(self, kernel: Callable[..., Any], inputs: Tensor, state: Any) -> Any:
        with torch.autocast("cuda", enabled=False):
            return kernel(
                _upcast_on_cuda(inputs),
                state,
                [self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0],
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=self.training,
                bidirectional=False,
                batch_first=True,
            )


def _upcast_on_cuda(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_cuda else tensor


class LSTM(_RecurrentLayer):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__("LSTM", input_size, hidden_size, batch_first=True)

    def forward(
        self, inputs: Tensor, state: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """`inputs` (B, T, D) -> outputs (B, T, C). `state` is the hidden and cell (1, B, C)."""
        initial_state = [_upcast_on_cuda(part) for part in state]
        outputs, hidden, cell = self._run_kernel(torch.lstm, inputs, initial_state)
        return outputs, (hidden, cell)


class GRU(_RecurrentLayer):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__("GRU", input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`inputs` (B, T, D) -> outputs (B, T, C). `state` is (1, B, C), and zero by default."""
        if state is None:
            state = inputs.new_zeros(1, len(inputs), self.hidden_size)
        outputs, final_state = self._run_kernel(torch.gru, inputs, _upcast_on_cuda(state))
        return outputs, final_state


class BidirectionalGRU(nn.Module):
    """Equals a bidirectional `nn.GRU` on a packed sequence, whose lengths must be on the host."""

    renamed_attributes: ClassVar = {
        f"{name}{suffix}": f"{layer}.{name}"
        for layer, suffix in (("forward_gru", ""), ("reverse_gru", "_reverse"))
        for name in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
    }

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_gru = GRU(input_size, hidden_size)
        self.reverse_gru = GRU(input_size, hidden_size)

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`inputs` (B, T, D) and `lengths` (B,) -> outputs (B, T, 2C) and final states (B, 2C).

        The outputs at padded positions are arbitrary.
        """
        positions = torch.arange(inputs.shape[1], device=inputs.device)
        reversed_positions = (lengths[:, None] - 1 - positions).clamp(min=0)[..., None]
        forward_outputs, _ = self.forward_gru(inputs)
        reverse_outputs, _ = self.reverse_gru(inputs.take_along_dim(reversed_positions, 1))
        reverse_outputs = reverse_outputs.take_along_dim(reversed_positions, 1)
        forward_state = forward_outputs.take_along_dim(reversed_positions[:, :1], 1)
        final_states = torch.cat([forward_state[:, 0], reverse_outputs[:, 0]], 1)
        return torch.cat([forward_outputs, reverse_outputs], 2), final_states
