"""The Space under use: a song in a real browser, twenty clients at once, and a long generation beside them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from demo import chromium
from gradio_client import Client, handle_file
from inputs import Input
from timing import bert_rate, fastest, header, row

import midibert

_CLIENTS = 20


def time_serving(song: Input, space: str) -> None:
    """Print seconds, beside the time in which BERT-base would read the song."""
    header(f"The Space, on {song.name}", "Seconds", "Against BERT-base reading it")
    peer = song.notes / bert_rate()
    for name, seconds in (_in_a_browser(song, space) | _with_clients(song, space)).items():
        row([name, f"{seconds:.2f}", f"{seconds / peer:.2f}"])


def _in_a_browser(song: Input, space: str) -> dict[str, float]:
    def until(act: Callable[[], Any], condition: str) -> float:
        return fastest(lambda: (act(), page.wait_for_function(condition)), rounds=1)[0]

    with chromium() as browser:
        page = browser.new_page()
        page.goto(space)
        page.wait_for_selector("#melody-player .download")
        opening = page.inner_text("#melody-player .time")
        upload = partial(page.set_input_files, "#upload input[type=file]", song.path)
        shown = until(upload, f"document.querySelector('#melody-player .time').textContent !== '{opening}'")
        page.wait_for_selector("#melody-player .download")
        sounding = until(partial(page.click, "#melody-player .play"), "document.querySelector('[data-state=playing]')")
        page.get_by_role("tab", name="Generate").click()
        page.wait_for_selector("#generate-player .part")
        go = page.get_by_role("button", name="Generate", exact=True)
        written = until(go.click, "document.querySelector('#generate-player .play:disabled')")
        page.wait_for_selector("#generate-player .download")
    return {"From upload to roll and labels": shown, "From Play to sound": sounding, "To the first new notes": written}


def _with_clients(song: Input, space: str) -> dict[str, float]:
    clients = [Client(space, verbose=False, download_files=False) for _ in range(_CLIENTS)]
    labels = [note["label"] for note in midibert.load("melody", "cpu")(song.path)]

    def ask(client: Client) -> None:
        if [note["label"] for note in client.predict(handle_file(song.path), api_name="/melody")[0]["notes"]] != labels:
            raise AssertionError("a client got a wrong answer")

    with ThreadPoolExecutor(_CLIENTS) as pool:
        alone, together = fastest(partial(ask, clients[0]), lambda: list(pool.map(ask, clients)), rounds=1)
    long = clients[1].submit(seconds=300, genre="rock", seed=0, api_name="/generate")
    time.sleep(1)
    [beside] = fastest(partial(ask, clients[0]), rounds=1)
    if long.done():
        raise AssertionError("the long generation was over too soon")
    long.result()
    return {"`/melody`": alone, "The same beside a long generation": beside, f"{_CLIENTS} clients at once": together}
