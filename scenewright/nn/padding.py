"""Skip the padding of a batch of sequences without host synchronization.

Boolean indexing makes the host wait for the size of its result. So a dataset finds the batch's
`valid_indices` on the host, and a loss computes its output layer only there. Their count varies:
`pad_batch` replaces them by None, which selects all positions, and the loss masks the padding.
"""

from torch import Tensor

PADDING_ID = -1  # The target of a padded position, which losses ignore.


def find_valid_indices(valid_mask: Tensor) -> Tensor:
    """(B, T) -> the row-major indices of its true entries."""
    return valid_mask.flatten().nonzero()[:, 0]


def select_positions(sequences: Tensor, valid_indices: Tensor | None) -> Tensor:
    """(B, T, ...) -> (len(valid_indices), ...), or (B * T, ...) if `valid_indices` is None."""
    positions = sequences.flatten(0, 1)
    return positions if valid_indices is None else positions.index_select(0, valid_indices)
