"""Tasks in an importable module, so that a worker process can unpickle them."""

import os
import time


def fork_and_report(report_progress):
    """Fork a child that inherits every pipe, and then report progress until told to stop."""
    if not os.fork():
        time.sleep(120)
        os._exit(0)
    while report_progress(0.5):
        time.sleep(0.05)
