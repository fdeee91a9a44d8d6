"""What a visitor does on the demo's page."""

import re
import shutil

import pytest
from playwright.sync_api import expect

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
PATIENCE = 90_000  # milliseconds
expect.set_options(timeout=PATIENCE)
# Keeps every buffer that the page starts to play, and every text that it draws.
SPIES = """window.played = []; const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) { played.push(this.buffer); start.apply(this, when); };
window.drawn = new Set(); const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (...all) { drawn.add(`${all[0]}`); fillText.apply(this, all); };
"""
ENERGY = "at => played[at].getChannelData(0).reduce((sum, sample) => sum + sample * sample, 0)"


def visit(browser, address, **settings):
    page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | settings)
    page.set_default_timeout(PATIENCE)
    page.faults = []
    page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: request.url.startswith((address, "blob:", "data:")) or page.faults.append(request.url),
    )
    page.add_init_script(SPIES)
    page.goto(address)
    expect(button(page, "All parts")).to_be_visible()
    return page


def button(page, name):
    return page.get_by_role("button", name=re.compile(rf"^\W*{name}\W*$"))


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return settled(page, name)


def settled(page, name):
    """Return a tab's panel, once it has its result."""
    panel = page.locator(f"#{name.lower()}-player")
    expect(panel.locator(".result:not([inert]) > div:visible").first).to_be_visible()
    return panel


def choose(page, label, option):
    page.get_by_role("combobox", name=label).or_(page.get_by_role("listbox", name=label)).click()
    page.get_by_role("option", name=option, exact=True).click()


def upload(page, box, *files):
    payloads = [{"name": name, "mimeType": "audio/midi", "buffer": data} for name, data in files]
    page.locator(f"#{box} input[type=file]").set_input_files(payloads)


def current(page):
    return page.locator(".pieces option:checked")


def open_piece(page, name, data):
    upload(page, "upload", (f"{name}.mid", data))
    expect(current(page)).to_have_text(name)


def download(page, name):
    with page.expect_download() as started:
        button(page, name).click()
    return started.value.path().read_bytes()


def picture(panel):
    expect(panel.locator(".harmony")).not_to_be_empty()
    return panel.locator(".roll").evaluate("canvas => canvas.toDataURL()")
