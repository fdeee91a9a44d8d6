"""A first and a second search of a library: `python benchmarks/search_speed.py FOLDER`, on an idle machine."""

import argparse
import hashlib
import os
import tempfile
import time
from pathlib import Path

import midibert


def main() -> None:
    """Print a Markdown table. The peer only reads and hashes the files, as any search by content must."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as home:
        os.environ["HF_HOME"] = home  # An empty cache: the imports are lazy, so nothing has read this yet.
        pipeline, times = midibert.load("similarity", "cpu"), []
        for _ in range(2):
            start = time.perf_counter()
            library = midibert.Library(folder, pipeline)
            library.search(library.files[0])
            times.append(time.perf_counter() - start)
        start = time.perf_counter()
        for file in library.files:
            hashlib.sha256(Path(file).read_bytes())
        peer = time.perf_counter() - start
    print("| Files | First search, s | Second search, s | Against reading and hashing them |\n|---|---|---|---|")
    print(f"| {len(library.files):,} | {times[0]:.0f} | {times[1]:.2f} | {times[1] / peer:.1f} times as long |")


if __name__ == "__main__":
    main()
