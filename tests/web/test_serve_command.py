"""`bfrffusion serve`, as a process of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from helpers import largest_difference
from visiting import PATIENCE, Client, pixels_of


@pytest.mark.slow
def test_it_serves_only_this_machine_and_leaves_nothing_behind(tmp_path, face, restorer):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "bfrffusion", "serve", "--device", "cpu"]
    command += ["--max-upload", "3", "--idle-minutes", "5"]
    environment = os.environ | {"TMPDIR": str(scratch), "UVICORN_HOST": "0.0.0.0"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            client = Client(address)
            assert b'"upload_megabytes":3,"idle_minutes":5' in client.ask("GET", "options").body
            assert client.ask("GET", "album", host="example.org").status == 400
            assert client.ask("GET", "album", host="localhost").status == 200
            if sys.platform == "linux":  # where a server on every address would hold this one too
                with socket.socket() as other:
                    other.bind(("127.0.0.2", urlsplit(address).port))

            client.add("a", face)
            expected = restorer.restore(face).image
            assert largest_difference(pixels_of(client.result("a")), expected) <= 1
            assert list(scratch.glob("bfrffusion-*"))
            client.add("b", face)  # so that it stops in the middle of its work
        finally:
            process.send_signal(signal.SIGTERM)
        said = "".join(process.communicate(timeout=PATIENCE))
    assert not re.search("Traceback|mutter", said)  # nor is the photo's name logged
    assert process.returncode == 0
    assert not list(scratch.glob("bfrffusion-*"))


def test_a_port_that_is_taken_is_named(cli, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        call = cli("serve", "--port", port := taken.getsockname()[1])
    assert call.status == 1
    assert call.err.startswith(f"Cannot listen on 127.0.0.1:{port};")
