import hashlib
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlretrieve

import pytest

from bfrffusion.downloads import WebFile
from bfrffusion.errors import ModelError

WEIGHTS = b"weights" * 1000
HASH = hashlib.sha256(WEIGHTS).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Announces all of WEIGHTS, and sends each of its `answers` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(WEIGHTS)))
            self.end_headers()
            self.wfile.write(self.server.answers.pop(0))

    monkeypatch.setattr(urllib.request, "urlretrieve", urlretrieve)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.source = lambda sha: WebFile(f"http://127.0.0.1:{server.server_port}", "a.pth", sha)
        yield server
        server.shutdown()


def test_a_download_is_kept_and_a_damaged_copy_is_fetched_again(server):
    source, server.answers = server.source(HASH), [WEIGHTS, WEIGHTS]
    assert (source.locate(), len(server.answers)) == (source.locate(), 1)
    assert source.provenance(source.locate(), downloaded=False).published
    source.locate().write_bytes(WEIGHTS[:100])
    assert source.locate().read_bytes() == WEIGHTS


@pytest.mark.parametrize("sha", [HASH, None])
def test_a_download_that_is_cut_short_is_tried_again_and_never_kept(server, sha):
    source, server.answers = server.source(sha), [WEIGHTS[:100]] * 4 + [WEIGHTS]
    with pytest.raises(ModelError, match="got only 100"):
        source.locate()
    assert source.on_disk() is None
    assert source.locate().read_bytes() == WEIGHTS


def test_other_contents_are_refused(server):
    source, server.answers = server.source(HASH), [WEIGHTS.upper()]
    with pytest.raises(ModelError, match="published SHA-256"):
        source.locate()
    assert source.on_disk() is None
