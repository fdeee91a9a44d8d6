"""The generator's task: next-note prediction."""

from .task import NextNotesTask

__all__ = ["NextNotesTask"]
