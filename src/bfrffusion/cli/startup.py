"""Keeping Python's garbage collector off the objects that importing torch makes.

It would go through them again and again, for 0.15 s at the start and 0.5 s at the exit.
"""

import gc
import sys
from importlib import import_module


def import_torch() -> None:
    if "torch" in sys.modules:  # the process has done other work, whose objects must stay mortal
        return
    gc.disable()
    try:
        import_module("torch")
    finally:
        gc.freeze()
        gc.enable()
