"""Layers that the image generators share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.nn.text_encoder import TextEncoderOutput

STYLE_DIM = 128
LEAKY_RELU_SLOPE = 0.2
WORD_CONTEXT_RADIUS = 2
# Row i selects the taps of a 3-tap kernel that sum to tap i of the 4-tap transposed kernel.
TAP_MATRIX_1D = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])


class UpsampleConv2d(nn.Conv2d):
    """2x nearest-neighbor upsampling and a 3x3 convolution, with 4/9 of the multiplications.

    Each output pixel depends on only 2x2 distinct inputs. Summing the taps that share an input
    gives an equivalent 4x4 transposed convolution.
    """

    tap_matrix: Tensor
    cache_kernels = False  # Enable only if the weights' values, dtype and device are final.
    _cached_kernels: tuple[Tensor, Tensor] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tap_matrix = torch.kron(TAP_MATRIX_1D, TAP_MATRIX_1D)
        self.register_buffer("tap_matrix", tap_matrix, persistent=False)

    def forward(self, features: Tensor, skip_features: Tensor | None = None) -> Tensor:
        """`skip_features` have the output resolution, and are the last input channels."""
        kernels = self._cached_kernels or self._compute_kernels(features.shape[1])
        if self.cache_kernels and not self._cached_kernels:
            self._cached_kernels = kernels
        transposed_kernel, skip_kernel = kernels
        output = F.conv_transpose2d(features, transposed_kernel, self.bias, stride=2, padding=1)
        if skip_features is None:
            return output
        return output.add_(F.conv2d(skip_features, skip_kernel, padding=1))

    def _compute_kernels(self, upsampled_channels: int) -> tuple[Tensor, Tensor]:
        kernel, skip_kernel = self.weight.tensor_split([upsampled_channels], 1)
        # (upsampled_channels, 16, out_channels)
        taps = self.tap_matrix @ kernel.permute(1, 2, 3, 0).flatten(1, 2)
        skip_kernel = skip_kernel.contiguous(memory_format=torch.channels_last)
        return taps.unflatten(1, (4, 4)).permute(0, 3, 1, 2), skip_kernel


def modulate_and_activate(normalized: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """Apply `gain` and `bias` (B, C, 1, 1) to `normalized` (B, C, H, W), then a leaky ReLU."""
    return F.leaky_relu(torch.addcmul(bias, normalized, gain), LEAKY_RELU_SLOPE, inplace=True)


class FusedModulatedBatchNorm(torch.autograd.Function):
    """Batch normalization and `modulate_and_activate`, with one backward pass for both.

    The gradients of `gain` and `bias` contain all the sums that the norm's gradient needs (Ioffe
    and Szegedy 2015, section 3). Autograd computes them twice, with a slow bf16 kernel on a CPU.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, gain: Tensor, bias: Tensor, norm: nn.BatchNorm2d
    ) -> Tensor:
        momentum = norm.momentum or 0
        normalized, _, inverse_std = torch.native_batch_norm(
            features, None, None, norm.running_mean, norm.running_var, True, momentum, norm.eps
        )
        output = modulate_and_activate(normalized, gain, bias)
        ctx.save_for_backward(normalized, inverse_std, gain, output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        normalized, inverse_std, gain, output = ctx.saved_tensors
        grad_affine = torch.ops.aten.leaky_relu_backward(
            grad_output, output, LEAKY_RELU_SLOPE, True
        )
        products = torch.addcmul(torch.zeros_like(gain), grad_affine, normalized)
        grad_gain, grad_bias = (grad.sum((2, 3), keepdim=True) for grad in (products, grad_affine))
        scale = gain * inverse_std[:, None, None]
        variance_term, mean_term = (
            -(scale * grad).sum(0).div(normalized[:, 0].numel()).to(grad_affine.dtype)
            for grad in (grad_gain, grad_bias)
        )
        grad_features = torch.addcmul(mean_term, normalized, variance_term, out=products)
        grad_features.addcmul_(grad_affine, scale.to(grad_affine.dtype))
        return grad_features, grad_gain, grad_bias, None


class ModulatedConvBlock(nn.Module):
    """A 3x3 convolution, a batch norm whose gain and bias depend on a style, and a leaky ReLU."""

    def __init__(
        self, in_channels: int, out_channels: int, conv_type: type[nn.Conv2d] = nn.Conv2d
    ) -> None:
        super().__init__()
        self.convolution = conv_type(in_channels, out_channels, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(out_channels, affine=False)
        self.modulation = nn.Linear(STYLE_DIM, 2 * out_channels)
        nn.init.zeros_(self.modulation.weight)

    def forward(self, features: Tensor, style: Tensor, *skip_features: Tensor) -> Tensor:
        """`style` is (B, STYLE_DIM). Only an `UpsampleConv2d` accepts `skip_features`."""
        gain, bias = self.modulation(style)[..., None, None].chunk(2, 1)
        features = self.convolution(features, *skip_features)
        # A compiler fuses these operations itself, and a synchronized norm has its own statistics.
        is_fusible = not torch.compiler.is_compiling() and type(self.norm) is nn.BatchNorm2d
        if self.training and features.is_cpu and is_fusible:
            output: Tensor = FusedModulatedBatchNorm.apply(features, 1 + gain, bias, self.norm)
            return output
        return modulate_and_activate(self.norm(features), 1 + gain, bias)

    @torch.no_grad()
    def reset_weight_scale(self) -> None:
        """Shrink the kernel to its initial scale. The norm cancels that, so the output is kept.

        Training enlarges the kernel severalfold, which divides the effective learning rate.
        """
        weight = self.convolution.weight
        initial_rms = (3 * weight[0].numel()) ** -0.5
        scale = (initial_rms / weight.square().mean().sqrt()).clamp(max=1)
        weight.mul_(scale)
        self.norm.get_buffer("running_mean").mul_(scale)
        self.norm.get_buffer("running_var").mul_(scale**2)


class WordEncoder(nn.Module):
    """Projects frozen token embeddings and adds local context, which binds attributes to nouns."""

    def __init__(self, text_dim: int, hidden_dim: int) -> None:
        super().__init__()
        kernel_size = 2 * WORD_CONTEXT_RADIUS + 1
        self.project = nn.Linear(text_dim, hidden_dim)
        self.context = nn.Sequential(
            nn.Conv1d(hidden_dim, hidden_dim, kernel_size, padding=WORD_CONTEXT_RADIUS),
            nn.SiLU(),
            nn.Conv1d(hidden_dim, hidden_dim, 1),
        )

    def forward(self, text: TextEncoderOutput) -> Tensor:
        """Return word features (B, T, C), which are zero on padding."""
        attention_mask = text.attention_mask[..., None]
        words = self.project(text.words) * attention_mask
        output: Tensor = (words + self.context(words.mT).mT) * attention_mask
        return output
