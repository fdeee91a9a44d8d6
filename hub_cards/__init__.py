"""The shipped models, one folder each, and the code that finds, loads, saves and exports models."""

from .exporting import export_model, save_model
from .loading import find_model, load_pipeline, shipped_models

__all__ = ["export_model", "find_model", "load_pipeline", "save_model", "shipped_models"]
