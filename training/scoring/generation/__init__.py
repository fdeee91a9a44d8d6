"""Measuring a generator: what it is asked to write, the rules that it is compared with, and the measures."""
