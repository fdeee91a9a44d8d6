import shutil
from types import SimpleNamespace

import pytest
from demo import chromium, serving
from hub import stand_in
from support import ROOT
from visitor import visit


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The running demo, whose operator has added a melody model from a folder and from the Hub."""
    folder = tmp_path_factory.mktemp("demo")
    model = shutil.copytree(ROOT / "tests" / "stored" / "model-1", folder / "secret" / "my-parts")
    with (
        stand_in({"someone/melody": model}, folder) as (environment, _),
        serving(folder, "--model", model, "--model", "someone/melody", environment=environment) as address,
    ):
        yield SimpleNamespace(address=address, folder=folder, model=model)
    assert not list((folder / "uploads").iterdir())


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture
def page(browser, demo):
    """The page in Chromium. A request to another host, or an error in the console, fails the test."""
    page = visit(browser, demo.address)
    yield page
    page.close()
    assert not page.faults
