"""What every fork server imports, also one for stages that need no torch. See preload.py."""

import threading

import click  # noqa: F401
import msgspec  # noqa: F401
import psutil  # noqa: F401
import ruamel.yaml  # noqa: F401
import yaml  # noqa: F401
from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # Its default is a semaphore, which a killed stage would leak.
