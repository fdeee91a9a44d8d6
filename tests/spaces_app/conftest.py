import shutil
from types import SimpleNamespace

import pytest
from demo import serving
from support import ROOT


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The running demo, whose operator has added a melody model."""
    folder = tmp_path_factory.mktemp("demo")
    own = shutil.copytree(ROOT / "tests" / "stored" / "model-1", folder / "secret" / "my-parts")
    with serving(folder, "--model", own) as address:
        yield SimpleNamespace(address=address, folder=folder, own=own)
    assert not list((folder / "uploads").iterdir())
