"""Fields, chains and regression models in one versioned ``.npz`` format, with no pickle."""

from gmrf.storage._files import load, save

__all__ = ["load", "save"]
