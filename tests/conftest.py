import os
import shutil
import tarfile
import tempfile

# Before any Hugging Face library reads them: caches go to a scratch folder, and no test reaches the Hub.
HOME = tempfile.mkdtemp(prefix="midibert-tests-")
os.environ |= {"HF_HOME": HOME, "HF_HUB_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)  # The stand-in answers at once, and httpx cannot wait as long as some ask.

import pytest
from songs import write_classes
from support import ROOT

import midibert
from midibert.cli import main
from tokenization import MidiBertTokenizer


@pytest.fixture(scope="session")
def melody():
    return midibert.load("melody", device="cpu")


@pytest.fixture(scope="session")
def analyze():
    return midibert.load("encoder", device="cpu")


@pytest.fixture(scope="session")
def dynamics():
    return midibert.load("dynamics", device="cpu")


@pytest.fixture(scope="session")
def classifier():
    return midibert.load("classifier", device="cpu")


@pytest.fixture(scope="session")
def similarity():
    return midibert.load("similarity", device="cpu")


@pytest.fixture(scope="session")
def generator():
    return midibert.load("generator", device="cpu")


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """A folder with a subfolder of made-up songs for each of two moods."""
    return write_classes(tmp_path_factory.mktemp("user") / "moods")


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in an empty folder: its status, and the lines of its two streams."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        errors = [line for line in captured.err.splitlines() if line and not line.startswith("Loading weights")]
        return status, captured.out.splitlines(), errors

    return command


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session")
def tokenizer():
    return MidiBertTokenizer()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Unpack a public corpus by name. The archives are not part of the repository."""
    folder = tmp_path_factory.mktemp("corpora")

    def unpack(name):
        archive = ROOT.parent / "shared" / "data" / f"{name}.tar.xz"
        if not archive.exists():
            pytest.skip(f"the {name} corpus is not beside the repository")
        if not (folder / name).exists():
            with tarfile.open(archive) as files:
                files.extractall(folder, filter="data")
        return folder / name

    return unpack
