import tarfile

import pytest
from support import ROOT

import midibert
from tokenization import MidiBertTokenizer


@pytest.fixture(scope="session")
def melody():
    return midibert.load("melody", device="cpu")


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
