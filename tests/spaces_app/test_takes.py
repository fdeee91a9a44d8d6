"""Chromium goes through the Generate tab."""

import json

import pytest
from playwright.sync_api import expect
from support import CLEAN, END, EXAMPLES, smf
from visitor import button, choose, current, download, needs_chromium, open_piece, open_tab, settled

import midibert
from midibert.wording import display_name

pytestmark = needs_chromium
# Nine minutes of quarter notes, so that an accompaniment can be stopped on any machine.
LONG_TUNE = smf("".join(f"00 90{pitch:02x}50 60 80{pitch:02x}00 " for pitch in [60, 64, 67, 65, 62, 67] * 180) + END)


def take(page):
    return page.get_by_label("Take", exact=True)


def wait_for_take(page, number):
    expect(take(page).locator("option:checked")).to_contain_text(f"Take {number}:")
    expect(take(page)).to_be_visible()


def stop_once_it_writes(page, roll):
    expect(roll.locator(".result:not([inert]) .play:disabled")).to_be_visible()
    button(page, "Stop").click()


def rate(page, level):
    button(page, level).click()
    expect(button(page, level)).to_have_attribute("aria-pressed", "true")


def test_variations_are_written_rated_continued_and_kept(page, demo, run):
    open_piece(page, "private name", CLEAN.read_bytes())
    roll, ratings = open_tab(page, "Generate"), demo.folder / "ratings.jsonl"
    page.get_by_label("Length").fill("4 seconds")
    page.get_by_role("button", name="More settings").click()
    page.get_by_label("Seed").fill("7")
    button(page, "Generate").click()
    expect(roll.locator(".caption")).to_have_text("Seed 7")
    first, join = download(page, "Download"), roll.locator(".time").inner_text().split()[0]
    assert join != "0:00"
    roll.locator(".roll").press("End")
    button(page, "Variation 2").click()
    expect(roll.locator(".time")).to_contain_text(f"{join} /")

    page.get_by_label("From", exact=True).fill("59:00")
    button(page, "Generate").click()
    expect(roll.get_by_role("alert")).to_contain_text("cannot go on from")
    second = download(page, "Download")
    assert first != second

    ratings.unlink(missing_ok=True)
    ratings.mkdir()
    button(page, "low").click()
    expect(roll.get_by_role("alert")).to_contain_text("the rating was not saved")
    expect(button(page, "low")).to_have_attribute("aria-pressed", "false")
    ratings.rmdir()
    rate(page, "low")
    rate(page, "high")
    kept = json.loads(ratings.read_text().splitlines()[-1])
    assert (kept["rating"], kept["variation"], kept["seed"], kept["settings"]["seconds"]) == ("high", 2, 7, 4)
    assert "private" not in ratings.read_text()
    assert "all, 1 rated: mean catchiness 3.000;" in run("evaluate", "generator", "--ratings", ratings)[1][0]

    button(page, "Continue from this").click()
    wait_for_take(page, 2)
    expect(current(page)).to_have_text("private name, continued")
    expect(page.locator(".about")).to_contain_text(f"{len(midibert.read_notes(second))} notes")
    assert len(midibert.read_notes(download(page, "Download"))) > len(midibert.read_notes(second))

    page.reload()
    wait_for_take(page, 2)
    settled(page, "Generate")
    take(page).select_option(index=1)
    assert download(page, "Download") == first
    expect(page.locator(".pieces option")).to_contain_text(["private name, continued", "private name"])


def test_notes_appear_as_they_are_written_and_stopping_keeps_them(page, demo):
    roll = open_tab(page, "Generate")
    page.get_by_label("Compose from nothing").check()
    page.get_by_label("Tempo").fill("quick")
    button(page, "Generate").click()
    expect(roll.get_by_role("alert")).to_contain_text("the tempo must be a number")
    page.get_by_label("Tempo").fill("140 bpm")
    page.get_by_label("Length").fill("10:00")
    page.get_by_label("Instruments").press_sequentially("guitar")
    page.get_by_label("Instruments").press("Enter")
    page.get_by_label("Length").click()
    button(page, "Generate").click()
    stop_once_it_writes(page, roll)
    expect(roll.locator(".caption")).to_contain_text("Stopped")
    expect(roll.locator(".name")).to_have_text(["guitar"])
    notes = midibert.read_notes(download(page, "Download"))
    assert 0 < notes.end.max() < 590
    assert notes.tempo[0] == pytest.approx(140, abs=0.01)
    rate(page, "medium")
    rated = json.loads((demo.folder / "ratings.jsonl").read_text().splitlines()[-1])
    assert rated["settings"]["seconds"] == pytest.approx(notes.end.max() - notes.onset.min(), abs=0.1)


def test_a_stopped_accompaniment_goes_on_where_it_stopped(page):
    open_piece(page, "tune", LONG_TUNE)
    roll = open_tab(page, "Generate")
    page.get_by_label("Length").fill("2")
    page.get_by_label("Add a part").check()
    expect(page.get_by_label("Length")).to_have_value("")
    button(page, "Generate").click()
    stop_once_it_writes(page, roll)
    wait_for_take(page, 1)
    tune = midibert.read_notes(LONG_TUNE)
    begun = midibert.read_notes(download(page, "Download"))
    reached = begun.onset[begun.track > tune.track.max()].max()
    assert reached < tune.onset.max()

    button(page, "Continue from this").click()
    expect(roll.locator(".result:not([inert]) .play:disabled")).to_be_visible()
    button(page, "Generate").click()  # The run that this cuts short becomes a take too.
    expect(take(page).locator("option")).to_have_count(3)
    stop_once_it_writes(page, roll)
    wait_for_take(page, 3)
    notes = midibert.read_notes(download(page, "Download"))
    assert reached < notes.onset[notes.track > begun.track.max()].min() < reached + 10


def test_bars_that_are_selected_on_the_roll_are_rewritten(page, generator):
    song, roll = EXAMPLES / "ode-to-joy.mid", open_tab(page, "Generate")
    page.get_by_label("Rewrite bars").check()
    button(page, "Generate").click()
    expect(roll.get_by_role("alert")).to_contain_text("select the bars")
    expect(roll.locator(".harmony")).not_to_be_empty()
    lines, box = generator.bar_lines(song), roll.locator(".roll").bounding_box()
    to_pixels = "([second, width]) => KEYS + (second / panels.generate.player.span) * (width - KEYS)"
    for bar, press in ((4, page.mouse.down), (3, page.mouse.up)):
        page.mouse.move(box["x"] + page.evaluate(to_pixels, [lines[bar - 1] + 1, box["width"]]), box["y"] + 80)
        press()
    expect(page.get_by_label("Bars", exact=True)).to_have_value("3-4")
    button(page, "Generate").click()
    wait_for_take(page, 1)

    def outside(notes):
        return [note for note in notes if not lines[2] - 0.05 <= note["start"] < lines[4] - 0.05]

    old, new = midibert.list_notes(song), midibert.list_notes(download(page, "Download"))
    assert new != old
    assert [(n["start"], n["pitch"]) for n in outside(new)] == [(n["start"], n["pitch"]) for n in outside(old)]


def test_a_loop_is_composed_as_asked_and_plays_round(page, generator):
    roll, config, asked = open_tab(page, "Generate"), generator.model.config, {}
    page.get_by_label("Compose from nothing").check()
    page.get_by_label("Tempo").fill("240")
    page.get_by_label("Length").fill("2 bars")
    choose(page, "Ending", "loop")
    choose(page, "Genre", display_name(config.genres[-1]))
    page.get_by_role("button", name="More settings").click()
    choose(page, "Metre", "4/4")
    page.get_by_label("Seed").fill("1")
    if config.extended_inputs:
        asked = {"chords": "Am E7", "key": "A minor", "novelty": 0.7}
        page.get_by_label("Chords").fill("Am E7")
        choose(page, "Key", "A minor")
        choose(page, "Novelty", "mostly new")
    else:
        expect(page.get_by_label("Chords")).to_be_hidden()
    button(page, "Generate").click()
    wait_for_take(page, 1)
    expected = generator(
        bars=2, loop=True, bpm=240, metre="4/4", genre=config.genres[-1], seed=1, variations=3, **asked
    )
    assert download(page, "Download") == expected[0]["midi"]
    button(page, "Play").click()
    page.wait_for_function("played.length >= 3")
    expect(roll.locator(".player")).to_have_attribute("data-state", "playing")
