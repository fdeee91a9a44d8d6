"""Markdown tables whose cells stay text."""

import re
from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a table. Nothing in a cell can act as markup."""
    lines = ["| " + " | ".join(escape(str(cell)) for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def escape(text: str) -> str:
    """Return text on one line, with Markdown's and HTML's signs made literal."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
