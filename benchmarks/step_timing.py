"""The measurement that steps.py and released_steps.py share. It imports neither version."""

import time

import torch
from torch.utils._pytree import tree_leaves


def measure_batch(dataset, indices, run_step=None):
    """Load a batch and pass it to any `run_step`. Return the CPU seconds and the batch's bytes."""
    start_time = time.process_time()
    batch = dataset[indices]
    if run_step:
        run_step(batch)
    seconds = time.process_time() - start_time
    return seconds, sum(leaf.nbytes for leaf in tree_leaves(batch) if torch.is_tensor(leaf))
