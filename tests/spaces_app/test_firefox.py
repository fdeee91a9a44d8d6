import pytest
from firefox import FIREFOX, firefox
from support import CLEAN
from visitor import ENERGY, PATIENCE, SPIES


@pytest.mark.skipif(not FIREFOX, reason="firefox-esr is not on the PATH")
def test_an_upload_is_drawn_and_played_in_firefox(demo, tmp_path):
    def find(selector):
        [element] = send("FindElement", using="css selector", value=selector).values()
        return element

    def wait_until(condition):
        poll = f"const check = () => ({condition}) ? arguments[0]() : setTimeout(check, 100); check();"
        send("ExecuteAsyncScript", script=poll, args=[])

    with firefox(tmp_path, PATIENCE) as send:
        send("Navigate", url=demo.address)
        find("#melody-player .download")
        send("ElementSendKeys", id=find("#upload input"), text=str(CLEAN))
        wait_until("document.querySelector('.about').textContent.startsWith('298 notes')")
        find(".result:not([inert]) .download")
        send("ExecuteScript", script=SPIES, args=[])
        send("ElementClick", id=find("#melody-player .play"))
        wait_until("window.played.length && window.drawn.has('C5') && window.drawn.has('2')")
        assert send("ExecuteScript", script=f"return ({ENERGY})(0)", args=[]) > 1
