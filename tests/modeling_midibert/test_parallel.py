import threading

import pytest
import torch
from support import EXAMPLES

from modeling_midibert.blocks.parallel import map_chunks, parallel_chunks


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_chunks_run_side_by_side_on_one_thread_each_and_the_setting_comes_back(three_threads):
    together = threading.Barrier(3, timeout=60)
    with parallel_chunks():
        assert map_chunks(lambda item: (together.wait() < 3 and item, torch.get_num_threads()), "abc") == [
            (item, 1) for item in "abc"
        ]
    with pytest.raises(ZeroDivisionError), parallel_chunks():
        map_chunks(lambda item: 1 / item, [1, 0])
    assert torch.get_num_threads() == 3


def test_an_answer_does_not_depend_on_the_number_of_threads(three_threads, analyze):
    shared = analyze(EXAMPLES / "ode-to-joy.mid")
    torch.set_num_threads(1)
    assert analyze(EXAMPLES / "ode-to-joy.mid") == shared
