"""Chromium goes through the tabs that analyse a piece, and through what can go wrong on the way."""

import re

import pytest
from playwright.sync_api import expect
from support import CASES, CLEAN, END, EXAMPLES, smf
from visitor import (
    ENERGY,
    button,
    choose,
    current,
    download,
    needs_chromium,
    open_piece,
    open_tab,
    picture,
    settled,
    upload,
    visit,
)

import midibert
from midibert.wording import display_name

pytestmark = needs_chromium
BAND, PIANO = EXAMPLES / "ode-to-joy.mid", EXAMPLES / "amazing-grace.mid"
MARKUP = "<img src=x onerror=alert(1)>${alert(2)}{{x}}"
TOO_LARGE = smf(bytes(2_100_000))


def use_the_shipped_melody_model(page):
    with page.expect_request("**/queue/join*"):
        choose(page, "Model", "melody")
    expect(settled(page, "Melody").get_by_role("button", name="Backing track")).to_be_visible()


def test_the_melody_is_shown_played_soloed_and_downloaded(page, demo, melody, analyze):
    assert download(page, "All parts") == midibert.split_parts(BAND, midibert.load(demo.model)(BAND))
    use_the_shipped_melody_model(page)
    roll, notes, analysis = settled(page, "Melody"), melody(BAND), analyze(BAND)
    assert download(page, "All parts") == midibert.split_parts(BAND, notes)
    assert download(page, "Backing track") == midibert.split_parts(BAND, notes, without="melody")
    expect(roll.locator(".harmony")).to_contain_text(re.compile(f"{analysis['key']}.*{analysis['metre']}"))
    assert {"2", "3", midibert.chord_symbol(analysis["chords"][0]["label"])} <= {*page.evaluate("[...drawn]")}
    whole = picture(roll)
    button(page, "Zoom in").click()
    assert picture(roll) != whole

    button(page, "Play").click()
    expect(roll.locator(".time")).not_to_contain_text("0:00 /")
    button(page, "Pause").click()
    count = page.evaluate("played.length")
    button(page, "Solo melody").click()
    roll.locator(".roll").press("End")
    expect(roll.locator(".time")).to_have_text("0:40 / 0:40")
    roll.locator(".roll").press("Home")
    expect(roll.locator(".time")).to_contain_text("0:00 /")
    button(page, "Play").click()
    page.wait_for_function(f"played.length > {count}")
    button(page, "Pause").click()
    assert 0 < page.evaluate(ENERGY, count) < 0.8 * page.evaluate(ENERGY, 0)
    roll.locator(".map").click()
    expect(roll.locator(".time")).to_contain_text(re.compile(r"^0:2\d /"))

    button(page, "Solo melody").click()
    button(page, "Mute melody").focus()
    for pressed in ("true", "false", "true"):
        page.keyboard.press("Space")
        expect(button(page, "Mute melody")).to_have_attribute("aria-pressed", pressed)
    heard = midibert.list_notes(download(page, "What you hear"))
    assert [note["pitch"] for note in heard] == [note["pitch"] for note in notes if note["label"] != "melody"]

    button(page, "Use the melody as the piece").click()
    expect(current(page)).to_have_text("Ode to Joy, melody")
    expect(page.locator(".about")).to_contain_text(f"{len(notes) - len(heard)} notes")


def test_one_upload_serves_hands_sheet_dynamics_and_classes(page, analyze, dynamics, classifier):
    open_piece(page, "mine", PIANO.read_bytes())
    expect(open_tab(page, "Hands").locator(".name")).to_have_text(["right", "left"])
    assert download(page, "A track for each hand") == midibert.split_hands(PIANO, midibert.load("hands")(PIANO))

    open_tab(page, "Sheet")
    page.wait_for_function("document.querySelector('img.sheet').naturalHeight > 200")
    assert b">mine<" in download(page, "MusicXML")
    assert download(page, "MIDI with bars and chords") == midibert.write_analysis(PIANO, analyze(PIANO))

    roll = open_tab(page, "Dynamics")
    assert download(page, "With dynamics") == midibert.set_velocities(PIANO, dynamics(PIANO))
    after = picture(roll)
    button(page, "Before").press("Space")
    expect(button(page, "Before")).to_be_focused()
    assert picture(roll) != after
    with page.expect_request("**/queue/join*"):
        page.locator("#amount input[type=number]").fill("50")
    settled(page, "Dynamics")
    assert download(page, "With dynamics") == midibert.set_velocities(PIANO, dynamics(PIANO, amount=0.5))

    answers = open_tab(page, "Classify")
    expect(answers.locator(".score").first).to_contain_text(display_name(classifier(PIANO)["genre"][0]["label"]))
    expect(page.get_by_role("img", name="over time")).to_be_visible()
    button(page, "Ode to Joy").click()
    expect(answers.locator(".score").first).to_contain_text(display_name(classifier(BAND)["genre"][0]["label"]))
    expect(answers.locator(".card", has_text="The Beatles")).to_contain_text("none of these")
    for task in classifier(BAND)["skipped"]:
        expect(answers.locator("details")).to_contain_text(display_name(classifier.model.tasks[task].labels[0]))


def test_files_to_compare_add_up_and_a_match_is_heard_beside_the_piece(page):
    panel = open_tab(page, "Similar")
    expect(panel).to_contain_text("The examples")
    upload(page, "others", ("far.mid", CLEAN.read_bytes()), ("bad.mid", (CASES / "cut-off.mid").read_bytes()))
    expect(panel).to_contain_text("bad.mid: the file is cut off")
    upload(page, "others", ("huge.mid", TOO_LARGE), ("near.mid", BAND.read_bytes()))
    expect(panel.locator(".score")).to_contain_text(["near1.00 copy", "far"])
    expect(panel).to_contain_text("huge.mid: the file is larger than 2 MB")

    button(page, "Listen far").click()
    expect(panel.locator(".versions button")).to_have_text(["This piece", "far"])
    page.wait_for_function("played.length > 0")
    button(page, "Open far").click()
    expect(current(page)).to_have_text("far")
    expect(panel.locator(".score")).to_contain_text(["far1.00", "near"])
    button(page, "Remove near").click()
    expect(panel.locator(".score")).to_have_count(1)


def test_an_old_result_cannot_be_used_and_a_cut_connection_loses_nothing(page):
    roll, held = settled(page, "Melody"), []
    page.route("**/component_server/", lambda route: route.abort())
    button(page, "Play").click()
    expect(roll.get_by_role("alert")).to_contain_text("There is no sound")
    expect(button(page, "Play")).to_be_visible()
    page.unroute("**/component_server/")
    button(page, "Play").click()
    page.wait_for_function("played.length > 0")

    page.route("**/queue/join*", lambda route: held.append(route))
    with page.expect_request("**/queue/join*"):
        open_piece(page, "first", CLEAN.read_bytes())
    expect(roll.get_by_role("status")).to_have_text("Working…")
    expect(roll.locator(".result")).to_have_attribute("inert", "")
    expect(roll.locator(".player")).to_have_attribute("data-state", "paused")
    open_piece(page, "second", PIANO.read_bytes())
    page.get_by_role("tab", name="Hands").click()
    with page.expect_event("load"):  # Gradio reloads a page that has lost its connection.
        held[0].abort()
        page.unroute("**/queue/join*")
    expect(current(page)).to_have_text("second")
    settled(page, "Hands")
    page.get_by_label("Piece", exact=True).select_option(label="first")
    assert len(midibert.read_notes(download(page, "A track for each hand"))) == 298
    page.faults[:] = [fault for fault in page.faults if not re.search("ERR_FAILED|Failed to fetch|Connection", fault)]


def test_bad_uploads_are_explained_and_names_stay_text(page):
    notice = page.locator(".pieces").get_by_role("alert")
    upload(page, "upload", (f"{MARKUP}.mid", b""))
    expect(notice).to_contain_text(f"{MARKUP}.mid: the file is empty")
    upload(page, "upload", ("huge.mid", TOO_LARGE))
    expect(notice).to_contain_text("huge.mid: the file is larger than 2 MB")
    expect(current(page)).to_have_text("Ode to Joy")
    name = MARKUP.encode()
    one_note = smf(f"00 ff03{len(name):02x}{name.hex()} 00 903c64 60 803c00 {END}")
    open_piece(page, MARKUP, one_note)
    expect(notice).to_be_hidden()
    expect(page.locator(".about")).to_contain_text("1 note,")
    expect(open_tab(page, "Classify")).to_contain_text("No emotion")
    page.get_by_role("tab", name="Sheet").click()
    expect(page.locator("#sheet-player").get_by_role("alert")).to_contain_text("no clear pulse")
    expect(button(page, "Play")).to_be_hidden()
    panel = open_tab(page, "Similar")
    upload(page, "others", (f'">{MARKUP}.mid', one_note))
    expect(panel.locator(".score")).to_contain_text([MARKUP])
    assert not page.locator("img[src=x]").count()

    page.locator("#upload input").focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    expect(page.locator("#upload")).to_have_css("outline-style", "solid")


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (375, 700)])
def test_another_visitor_starts_afresh_with_the_legend_and_downloads_in_view(browser, demo, width, height):
    page = visit(browser, demo.address, viewport={"width": width, "height": height}, color_scheme="dark")
    expect(page.locator(".pieces option")).to_have_count(3)
    use_the_shipped_melody_model(page)
    page.evaluate("scrollTo(0, 0)")
    for part in (".parts", ".actions"):
        expect(page.locator(f"#melody-player {part}")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("tab", name="Generate")).to_be_in_viewport()
    upload(page, "upload", (f"{'long ' * 40}take 2.mid", CLEAN.read_bytes()))
    expect(current(page)).to_have_text(re.compile("^long .*….* take 2$"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
