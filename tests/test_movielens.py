"""Made-up ratings in the layouts of MovieLens, and downloads from a server on this machine."""

import hashlib
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from test_netflix import lay_out, zipped

import bkit
from bkit.readers import movielens

DAT = b"1::1::5::978300760\n2::2::3::978400000\n"
FILMS = "1::Café, The (1995)::Action|War\n2::Undated::\n"
FLAGS = "|01-Jan-1995||link|0|{0}|0|0|0|0|0|0|0|0|0|0|0|0|0|0|0|{0}|0\n"
ITEMS = f"1|Café, The (1995){FLAGS.format(1)}2|Undated{FLAGS.format(0)}"
CSV = 'movieId,title,genres\n1,"Café, The (1995)",Action|War\n2,Undated,(no genres listed)\n'
EDITIONS = {
    "ml-100k": {"u.data": DAT.replace(b"::", b"\t"), "u.item": ITEMS.encode("latin-1")},
    "ml-1m": {"ratings.dat": DAT, "movies.dat": FILMS.encode("latin-1")},
    "ml-10M100K": {"ratings.dat": DAT, "movies.dat": FILMS.encode()},
    "ml-32m": {
        "ratings.csv": b"userId,movieId,rating,timestamp\n" + DAT.replace(b"::", b","),
        "movies.csv": CSV.encode(),
        "tags.csv": b"userId,movieId,tag,timestamp\n",
    },
}
ZIPS = {e: zipped({f"{e}/{name}": b for name, b in files.items()}) for e, files in EDITIONS.items()}


@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_as_folder_and_zip(tmp_path, edition):
    for files in EDITIONS[edition], {f"{edition}.zip": ZIPS[edition]}:
        ratings = bkit.load(lay_out(tmp_path / edition, files))
        assert ratings.name == edition
        assert ratings.frame.rows() == [(1, 1, 5, date(2000, 12, 31)), (2, 2, 3, date(2001, 1, 2))]
        assert ratings.catalog.rows() == [
            (1, "Café, The", 1995, "Action|War"),
            (2, "Undated", None, None),
        ]


def test_padded_ids_stay_text_and_find_their_titles(tmp_path):
    files = {"ratings.dat": b"1::007::9::1381945744\n", "movies.dat": b"007::A (2001)::War\n"}
    assert bkit.load(lay_out(tmp_path, files)).films.row(0) == ("007", "A", 2001, "War", 1)


def test_a_folder_of_several_sources_is_refused(tmp_path):
    for edition, files in EDITIONS.items():
        lay_out(tmp_path / edition, files)
    with pytest.raises(ValueError, match="several sources"):
        bkit.load(tmp_path)


@pytest.fixture
def replies(monkeypatch, tmp_path):
    """What the server will send, in order; once they run out, it answers 404."""
    replies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = replies.pop(0) if replies and self.path == "/ml-1m.zip" else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        monkeypatch.setattr(movielens, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(movielens.SHA256, "ml-1m", hashlib.sha256(ZIPS["ml-1m"]).hexdigest())
        yield replies
        server.shutdown()


def test_a_download_is_checked_retried_and_kept(replies, monkeypatch):
    monkeypatch.delenv("BKIT_QUIET")
    replies += [ZIPS["ml-1m"][:-5], ZIPS["ml-1m"]]
    assert len(bkit.load("ml-1m")) == 2
    assert not replies
    assert len(bkit.load("ml-1m")) == 2


def test_a_failed_download_says_where_to_put_the_file(replies):
    place = bkit.support.disk.cache_folder() / "downloads" / "ml-1m.zip"
    with pytest.raises(OSError, match="by hand") as error:
        bkit.load("ml-1m")
    assert str(place) in str(error.value)
    place.write_bytes(ZIPS["ml-1m"])
    assert len(bkit.load("ml-1m")) == 2
