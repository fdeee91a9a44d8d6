import os
import re
import subprocess
import sys

import pytest
from support import EXAMPLES, ROOT

import midibert
from hub_cards.pages import pages, refreshed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *ROOT.glob("hub_cards/*/README.md")]


def samples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: str(page.relative_to(ROOT)))
def test_python_samples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    if "hub_cards" in page.parts:  # A card's sample starts from the exported repository and the reader's own song.
        midibert.export(page.parent.name, tmp_path / f"midibert-{page.parent.name}")
        (tmp_path / "song.mid").symlink_to(EXAMPLES / "greensleeves.mid")
    environment = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    code = "\n".join(samples(page))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_pages_show_the_stored_results(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- results of " in text
    assert text == refreshed(page)
