"""The libraries that the fork server imports once, so that each stage starts with them.

No module that a stage imports from Scenewright belongs here: a stage must run the code that its
fingerprint describes. Nothing here may start a thread pool or a CUDA context, which don't
survive a fork.
"""

import gc

gc.disable()

import lightning_fabric  # noqa: E402, F401
import pandas  # noqa: E402, F401 (pyarrow imports it when it builds an array)
import pyarrow.dataset  # noqa: E402
import pyarrow.parquet  # noqa: E402, F401
import timm  # noqa: E402, F401
import torch.utils.tensorboard  # noqa: E402, F401
from transformers import AutoModel, AutoTokenizer, BertModel  # noqa: E402, F401

from . import preload_minimal  # noqa: E402, F401

gc.freeze()  # Otherwise each child's collector would touch, and so copy, all of this memory.
gc.enable()
