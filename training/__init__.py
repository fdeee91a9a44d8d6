"""Corpora, tasks, the training loop, metrics and baselines."""
