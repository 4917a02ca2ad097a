"""A test double for the session's `about` service, which test_boot.py loads in the browser."""

import gc
import os
import sys
from importlib.metadata import distribution
from pathlib import Path

import lab
from lab.errors import LabError


class About:
    def __init__(self):
        self.count = 0

    def echo(self, value):
        return value

    def get_type_names(self, *values):
        return [type(value).__name__ for value in values]

    def from_numpy(self):
        import numpy as np

        grid = np.arange(6, dtype=np.float32).reshape(2, 3)
        return [grid.T, grid[0, ::2], np.float32(0.5), np.int64(3), np.bool_(True)]

    def get_installer(self):
        return distribution("skyline-lab").read_text("INSTALLER")

    def list_index_files(self):
        return [path.name for path in Path(lab.__file__).parent.rglob("*.index")]

    def raise_error(self):
        raise LabError("That level has no start.")

    def return_unserialisable(self):
        return object()

    def abort_process(self):
        os.abort()

    def loop_forever(self):
        while True:
            pass

    def count_to(self, last):
        self.count += 1
        return {"count": self.count, "done": self.count == last}

    def count_allocated_blocks(self):
        gc.collect()
        return sys.getallocatedblocks() or len(gc.get_objects())
