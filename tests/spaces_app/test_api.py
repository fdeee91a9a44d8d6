import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from support import CASES, CLEAN, EXAMPLES, ROOT, random_midi

import midibert


@pytest.fixture(scope="module")
def client(demo, tmp_path_factory):
    return Client(demo.address, verbose=False, download_files=tmp_path_factory.mktemp("downloads"))


def labels(notes):
    return [(note["start"], note["pitch"], note["label"]) for note in notes]


def test_it_listens_on_loopback_and_offers_its_endpoints(demo, client):
    assert demo.address.startswith("http://127.0.0.1:")
    assert not client.config["analytics_enabled"]
    assert "secret" not in str(client.config)
    assert client.view_api(return_format="dict")["named_endpoints"].keys() == {
        "/melody",
        "/hands",
        "/analyze",
        "/sheet",
        "/dynamics",
        "/classify",
        "/similar",
        "/generate",
    }


def test_a_file_is_the_only_argument_needed(client, melody, dynamics, classifier, generator):
    notes, parts = client.predict(handle_file(CLEAN), api_name="/melody")
    assert labels(notes["notes"]) == labels(melody(CLEAN))
    assert Path(parts).read_bytes() == midibert.split_parts(CLEAN, melody(CLEAN))
    _, played = client.predict(handle_file(CLEAN), api_name="/dynamics")
    assert Path(played).read_bytes() == midibert.set_velocities(CLEAN, dynamics(CLEAN))
    answer, expected = client.predict(handle_file(CLEAN), api_name="/classify"), classifier(CLEAN)
    assert (answer.keys(), answer["genre"][0]["label"]) == (expected.keys(), expected["genre"][0]["label"])
    written, [file] = client.predict(handle_file(CLEAN), api_name="/generate")
    assert len(midibert.read_notes(file)) == 298 + len(written["variations"][0]["notes"]) > 310


def test_similar_ranks_the_uploads_with_their_verdicts(client):
    song = EXAMPLES / "ode-to-joy.mid"
    matches = client.predict(handle_file(song), [handle_file(CLEAN), handle_file(song)], api_name="/similar")["matches"]
    assert [(match["file"], match["verdict"] == "copy") for match in matches] == [
        (song.name, True),
        (CLEAN.name, False),
    ]
    with pytest.raises(AppError, match="up to 50 files"):
        client.predict(handle_file(song), [handle_file(CLEAN)] * 51, api_name="/similar")


def test_composing_takes_the_controls(client):
    request = {"seconds": 3, "instruments": "flute,bass", "variations": 2, "seed": 4, "api_name": "/generate"}
    (written, files), (again, _) = client.predict(**request), client.predict(**request)
    assert written == again
    assert [set(midibert.read_notes(file).instrument) for file in files] == [{73, 33}] * 2


def test_generate_reads_typed_numbers_and_states_its_own_limits(client):
    request = {"file": handle_file(CLEAN), "api_name": "/generate"}
    typed, _ = client.predict(start="0:10", seconds="2", seed="3", top_p="0.9", **request)
    assert typed == client.predict(start=10, seconds=2, seed=3, top_p=0.9, **request)[0]
    for wrong, message in [
        *(({"seconds": seconds}, "up to 600 seconds") for seconds in (0, -1, 601, "11 min")),
        ({"bars": 301}, "from 1 to 300 bars"),
        ({"chords": "C " * 301}, "from 1 to 300 bars"),
        ({"variations": 0}, "from 1 to 8"),
        ({"start": "soon"}, "soon is not a time"),
        ({"temperature": [1]}, "must be a number"),
    ]:
        with pytest.raises(AppError, match=message):
            client.predict(**wrong, **request)


@pytest.mark.parametrize(
    "options",
    [
        {"bars": 2},
        {"bars": 2, "ending": False},
        {"bars": 1, "loop": True},
        {"replace": "3-4", "only_new": True},
        {"accompany": True, "bars": 2, "instruments": "bass"},
    ],
)
def test_generate_takes_the_pipelines_options(client, generator, options):
    answer, [file] = client.predict(handle_file(CLEAN), seed=1, api_name="/generate", **options)
    [expected] = generator(CLEAN, seed=1, **options)
    assert (answer["start"], answer["end"]) == (expected["start"], expected["end"])
    assert Path(file).read_bytes() == expected["midi"]


def test_analyses_hands_sheets_and_an_amount_are_the_pipelines(client, analyze, dynamics):
    piece = EXAMPLES / "amazing-grace.mid"
    analysis, retimed = client.predict(handle_file(piece), api_name="/analyze")
    assert analysis == analyze(piece)
    assert Path(retimed).read_bytes() == midibert.write_analysis(piece, analysis)
    answer, hands = client.predict(handle_file(piece), api_name="/hands")
    assert {note["label"] for note in answer["notes"]} == {"left", "right"}
    assert Path(hands).read_bytes() == midibert.split_hands(piece, answer["notes"])
    musicxml, svg = client.predict(handle_file(piece), title="A & B", api_name="/sheet")
    assert "A &amp; B" in Path(musicxml).read_text(encoding="utf-8")
    assert Path(svg).read_bytes() == midibert.engrave(Path(musicxml).read_bytes())
    assert client.predict(handle_file(piece), amount=0.5, api_name="/dynamics")[0]["notes"] == dynamics(
        piece, amount=0.5
    )


def test_twenty_clients_at_once_each_get_their_answer(demo, melody, tmp_path):
    def ask(seed):
        (tmp_path / f"{seed}").mkdir()
        (path := tmp_path / f"{seed}" / "song.mid").write_bytes(random_midi(seed))
        return Client(demo.address, verbose=False, download_files=path.parent).predict(
            handle_file(path), api_name="/melody"
        )

    with ThreadPoolExecutor(20) as pool:
        for seed, (answer, parts) in enumerate(pool.map(ask, range(20))):
            assert labels(answer["notes"]) == labels(notes := melody(random_midi(seed)))
            assert Path(parts).read_bytes() == midibert.split_parts(random_midi(seed), notes)


def test_visitors_choose_among_the_operators_models_and_name_no_other(demo, client):
    answer, _ = client.predict(handle_file(CLEAN), model="my-parts", api_name="/melody")
    assert labels(answer["notes"]) == labels(midibert.load(demo.model)(CLEAN))
    for name in (str(demo.model), "dynamics"):
        with pytest.raises(AppError, match="choose one of the models melody, my-parts, someone/melody"):
            client.predict(handle_file(CLEAN), model=name, api_name="/melody")


def test_a_model_from_the_hub_is_offered_under_its_id_if_its_name_is_taken(client, demo):
    answer, _ = client.predict(handle_file(CLEAN), model="someone/melody", api_name="/melody")
    assert labels(answer["notes"]) == labels(midibert.load(demo.model)(CLEAN))


def test_a_bad_file_is_named_with_its_cause(client):
    with pytest.raises(AppError, match=r"^web-page\.mid: this is not a MIDI file"):
        client.predict(handle_file(CASES / "web-page.mid"), api_name="/classify")


def test_the_server_fetches_no_address_and_serves_none_of_its_files(demo, client):
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as ours:
        threading.Thread(target=ours.serve_forever, daemon=True).start()
        with pytest.raises(AppError, match="fetches no address"):
            client.predict(handle_file(f"http://127.0.0.1:{ours.server_port}/song.mid"), api_name="/melody")
        ours.shutdown()
    for path in (demo.model / "config.json", next((demo.folder / "uploads").iterdir())):
        with pytest.raises(HTTPError, match="403"):
            urlopen(f"{demo.address}/gradio_api/file={path}")


def test_the_manuals_sample_runs(demo, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("song.mid").symlink_to(CLEAN)
    sample = (ROOT / "docs" / "demo.md").read_text(encoding="utf-8").split("```py\n")[1].split("```")[0]
    exec(sample.replace("http://127.0.0.1:7860", demo.address), names := {})
    assert len(midibert.read_notes(names["parts_file"])) == len(names["answer"]["notes"]) == 298
