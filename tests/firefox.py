"""Debian's Firefox, which Playwright cannot drive. Its own protocol, Marionette, is WebDriver's commands as JSON."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

FIREFOX = shutil.which("firefox-esr")
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}  # loopback alone


@contextmanager
def firefox(profile, patience):
    """Yield a function that sends a command. Finding an element waits for it for `patience` milliseconds."""

    def receive():
        length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
        return json.loads(stream.read(int(length)))

    def send(command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        connection.sendall(b"%d:%s" % (len(message), message))
        *_, error, result = receive()
        assert not error, error
        return result.get("value")

    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={"HOME": str(profile)}) as browser:
        try:
            port = next(found[1] for line in browser.stdout if (found := re.search(r"Listening on port (\d+)", line)))
            with socket.create_connection(("127.0.0.1", int(port))) as connection, connection.makefile("rb") as stream:
                receive()
                send("NewSession", timeouts={"implicit": patience, "script": patience})
                yield send
        finally:
            browser.terminate()
