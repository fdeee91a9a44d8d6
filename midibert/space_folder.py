"""The folder that a Hugging Face Space runs."""

import re
import shutil
from importlib.metadata import requires
from pathlib import Path

from huggingface_hub import SpaceCardData

from hub_cards.loading import CARD

from .files.example_files import INSTALLED, example_files

_PACKAGES = ("hub_cards", "midibert", "modeling_midibert", "spaces_app", "tokenization")
_SUFFIXES = (".py", ".js", ".css", ".html", ".json", ".md", ".safetensors")
SPACE_LIBRARIES = (
    "charset-normalizer",
    "filelock",
    "gradio",
    "huggingface-hub",
    "matplotlib",
    "midirenderer",
    "music21",
    "noto-cjk-sans-jp-regular",
    "numpy",
    "pretty-midi",
    "safetensors",
    "symusic",
    "torch",
    "tqdm",
    "transformers",
    "verovio",
)
_CPU_WHEELS = "https://download.pytorch.org/whl/cpu"  # PyPI's torch for Linux brings several GB of CUDA.
_ABOUT = """
# MidiBERT

Find the melody of a MIDI file, give it expression, name its style, or write what comes next.

`python app.py` starts the page. The variable `MIDIBERT_MODELS` adds models by Hub id, between commas, and
`MIDIBERT_RATINGS` names the file for listeners' ratings, which a restart erases unless it lies in a Storage
Bucket. Attach one in the Space's settings, say at `/data`, and set the variable to `/data/ratings.jsonl`.

The code is under the MIT licence, and the weights under CC BY-NC-SA 4.0; their cards in `hub_cards/` credit the data.
"""


def write_space(folder: Path) -> None:
    """Copy the page with its packages, the shipped models and the examples, and say what it needs."""
    root = Path(__file__).parents[1]
    files = {
        p.relative_to(root): p for package in _PACKAGES for p in (root / package).rglob("*") if p.suffix in _SUFFIXES
    }
    for place, path in (files | {Path(INSTALLED, path.name): path for path in example_files()}).items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / place)

    listed = (line.partition(";")[0] for line in requires("midibert") or ())
    needs = {name: line for line in listed if (name := re.split("[<>=]", line)[0]) in SPACE_LIBRARIES}
    needs["torch"] = f"--extra-index-url {_CPU_WHEELS}\ntorch=={_minimum_version(needs['torch'])}+cpu"
    settings = SpaceCardData(
        title="MidiBERT",
        emoji="🎹",
        sdk="gradio",
        sdk_version=_minimum_version(needs["gradio"]),
        python_version="3.14",
        app_file="app.py",
        license="cc-by-nc-sa-4.0",
        short_description="Understand and write MIDI music",
    )
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in needs.values()), encoding="utf-8")
    (folder / "app.py").write_text("from spaces_app.__main__ import main\n\nmain()\n", encoding="utf-8")
    (folder / CARD).write_text(f"---\n{settings.to_yaml()}\n---\n{_ABOUT}", encoding="utf-8")


def _minimum_version(requirement: str) -> str:
    """Return the lower bound of a requirement in three parts, such as 2.16.0."""
    return ".".join([*re.findall(r">=([\d.]+)", requirement)[0].split("."), "0", "0"][:3])
