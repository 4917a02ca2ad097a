"""The Python interface. Each keyword argument matches the command-line flag of the same name."""

from lab.api.datasets import export_dataset
from lab.api.evaluation import evaluate
from lab.api.experiments import report, sweep, tune, verify
from lab.api.models import LoadedModel, load, onnx, save_actor
from lab.api.teaching import teach
from lab.api.training import resume, train
from lab.errors import LabError

__all__ = [
    "LabError",
    "LoadedModel",
    "evaluate",
    "export_dataset",
    "load",
    "onnx",
    "report",
    "resume",
    "save_actor",
    "sweep",
    "teach",
    "train",
    "tune",
    "verify",
]
