"""Users' own files, as they really save them."""

import gzip
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bkit
from bkit.files import archives, binary
from bkit.readers import parsed
from bkit.readers.tables import convert

ROWS = [
    (1, "007", 4.5, date(2020, 1, 15)),
    (1, "012", 3.0, date(2020, 2, 3)),
    (2, "007", 2.5, date(2021, 11, 25)),
]
PLAIN = "user,item,rating,date\n1,007,4.5,2020-01-15\n1,012,3,2020-02-03\n2,007,2.5,2021-11-25\n"
SURVEY = 'Name,Alien,"Good, the Bad",1917\nAnn,5,,2\nBob,4,3.5,not seen\nCy,,1,-\n'
ANSWERS = [
    ("Ann", "Alien", 5),
    ("Ann", "1917", 2),
    ("Bob", "Alien", 4),
    ("Bob", "Good, the Bad", 3.5),
    ("Cy", "Good, the Bad", 1),
]


@pytest.fixture
def load(tmp_path):
    def load(content, name="r.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return bkit.load(tmp_path / name, **options)

    return load


def dated(*texts):
    return "user,item,rating,date\n" + "".join(f'1,{n},3,"{t}"\n' for n, t in enumerate(texts))


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n + 1, 1, row)
    return path


FORMS = {
    "plain": PLAIN,
    "byte-order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r").rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
    "title and blank rows": 'Ratings, "spring"\n\n' + PLAIN.replace("\n1", "\n \n,,,\n1"),
    "spaces": PLAIN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in PLAIN.split()),
    "other names": PLAIN.replace("user,item,rating,date", "User ID,movieId,Stars (1-5),TIMESTAMP"),
    "other order": "\n".join(",".join(["x", *line.split(",")[::-1], ""]) for line in PLAIN.split()),
    "UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "spaces between": PLAIN.replace(",", " "),
    "created_at": PLAIN.replace("date", "created_at"),
    "review_time": PLAIN.replace("date", "review_time"),
    "labelled ratings": PLAIN.replace(",3,", ",3 - It was fine,"),
    "float ids": PLAIN.replace("\n1,", "\n1.0,"),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_spelling_gives_the_same_ratings(load, text):
    assert load(text).frame.rows() == ROWS


def test_small_blocks_change_nothing(load, monkeypatch):
    monkeypatch.setattr(archives, "BLOCK", 30)
    text = PLAIN.replace("2,007", '2,"007"')
    assert load(text).frame.rows() == ROWS
    with pytest.raises(ValueError, match="line 6: the rating"):
        load(text + "\n3,007,x,2020-01-01\n")


def test_options_settle_what_is_unusual(load):
    body = PLAIN.split("\n", 1)[1]
    assert load(body, user=0, item=1, rating=2, date=3).frame.rows() == ROWS
    named = load("Wer,Was,Note,Wann\n" + body, user="wer", item="Was", rating="Note", date="Wann")
    assert named.frame.rows() == ROWS
    assert load(PLAIN.replace(",", "  "), separator=" ").frame.rows() == ROWS
    assert load(PLAIN.encode("utf-16-be"), encoding="utf-16-be").frame.rows() == ROWS
    assert not load(dated("soon"), date=False).dated
    assert load(dated("15|1|2020"), date_format="%d|%m|%Y").frame["date"][0] == date(2020, 1, 15)
    for dayfirst, month in (True, 2), (False, 1):
        assert load(dated("01/02/2024"), dayfirst=dayfirst).frame["date"][0].month == month


@pytest.mark.parametrize(
    "text",
    [
        *("2020-01-15T23:30:00-05:00", "2020/1/15", "20200115", "15.01.2020", "15/1/20"),
        *("1/15/2020 9:05 PM", "15 Jan 2020", "January 15, 2020", "15-Jan-20"),
        *("1579131000", "1579131000.5", "1579131000000", "43845"),
    ],
)
def test_dates(load, text):
    assert load(dated(text)).frame["date"].to_list() == [date(2020, 1, 15)]


BAD = {
    "line 5: the rating is not a finite number .'good'": PLAIN + "3,007,good,2020-01-01",
    "line 5: the rating is missing": PLAIN + "3,007,,2020-01-01",
    "line 5: the rating could have decimals or thousands": PLAIN + '3,007,"1,000",2020-01-01',
    "line 5: the user id is missing": PLAIN + "NA,007,1,2020-01-01",
    "line 5: the item id was lost": PLAIN + "3,9.78E+12,1,2020-01-01",
    "line 5: expected 4 fields.*found 5": PLAIN + "3,007,1,5,2020-01-01",
    "line 5: expected 4 fields.*found 3": PLAIN + "3,1,2020-01-01",
    "line 5: a field that starts with a quote": PLAIN + '3,"007,1,2020-01-01\n4,007,1,2020-01-01',
    'line 5: user 1 already rated item .012. in line 3.*keep="latest"': PLAIN
    + "1,012,1,2020-01-01",
    "line 3: the date could have day or month first.*dayfirst": dated("1/1/2020", "1/2/2020"),
    "line 4: the date is no date": dated("13/1/2020", "14/1/2020", "1/13/2020"),
    "line 2: the date is no date": dated("2020-02-30"),
    "line 3: the date is no date, nor": dated("1579131000", "1579131000000"),
    "line 2: the date is no date, nor": dated("2020"),
    "not UTF-8.*encoding=": PLAIN.replace("012", "é").encode("cp1252"),
    "line 2: the date was rounded": dated("1.70E+09", "1.71E+09"),
    "line 2: the user id was lost": "user;item;rating\n1,23400E+11;1;3",
    "line 3: the user id was lost": "user,item,rating\n7,1,3\n1.234e+11,1,3",
    "line 3: the user id could have a thousands": "user;item;rating\n1;1;3\n1.000;2;3\n1.200;2;3",
    "line 2: expected 6 fields": "Name,Alien,Monsters, Inc.,Heat,Up\nA,1,2,3,4\nB,4,3,2,1",
    "a comma has cut": "Name,Alien,Monsters, Inc.,Heat,Up\nA,1,2,3,4,\nB,4,3,2,1,",
    "line 5: the name is also in an earlier row .'Ann'.; change one": SURVEY + "Ann,,4,",
    "line 5: the row is a summary.*Avg": SURVEY + "Avg,4.5,2.25,2",
    "line 5: the row is a summary.*Schnitt": SURVEY + "Schnitt,4.5,2.3,2",
    "line 5: the row is a summary.*Summe": SURVEY + "Summe,9,4.5,2",
    "r.csv is empty": "",
    "is empty: it has no": "user,item,rating\n",
    "no column 'user'.*user=": "a,b,c,d\n1,1,5,7\n1,2,3,7\n2,1,4,8\n",
    "no column 'user'.*if there is no header": "ann,11,5,20\nbob,12,3,21\ncy,11,4,22\n",
    "no column 'user' among 'wer'": "wer,was,note,jahr,ort\n1,1,5,2,1\n1,2,3,2,1\n2,1,4,3,2\n",
    "'Rating' and 'rating' could each be the rating": "user,item,Rating,rating\n1,1,1,2",
    "limit of 20,000 columns": PLAIN + "," * 20_000,
    "line 3: the rating is not a finite number .'great'": SURVEY.replace("3.5", "great"),
    "line 5: the row is a summary": SURVEY + "Average,4.5,2.25,2",
    "line 2: .* needs a title of its own": SURVEY.replace("1917", "Alien"),
    "far off the others' scale.*ignore=.Age": "Name,Age,A,B,C\nAnn,21,1,2,3\nBob,22,4,5,1",
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause(load, message):
    with pytest.raises(ValueError, match=message):
        load(BAD[message])


def test_what_is_no_table_is_refused(load, tmp_path):
    for name in ("r.xlsx", "r.parquet", "r.zip", "r.tar.gz", "r.csv.gz"):
        with pytest.raises(ValueError, match="damaged"):
            load(PLAIN, name)
    with pytest.raises(FileNotFoundError, match="ml-1m"):
        bkit.load(tmp_path / "absent.csv")
    with pytest.raises(TypeError, match="not int"):
        bkit.load(3)


def test_a_file_too_large_for_memory_is_refused(load, monkeypatch):
    monkeypatch.setattr(bkit.support.checks, "free_memory", lambda: 100)
    with pytest.raises(MemoryError, match="Parquet"):
        load(PLAIN)


def test_the_latest_rating_goes_by_time_then_by_row(load):
    text = "user,item,rating,date\n1,1,5,1/13/2020 1:00 PM\n1,1,1,1/13/2020 11:00 AM\n"
    assert load(text, keep="latest").r.tolist() == [5]
    frame = {"user": [1, 2, 1], "item": [1, 1, 1], "rating": [1, 2, 3]}
    assert bkit.load(frame, keep="latest").r.tolist() == [2, 3]
    seconds = frame | {"timestamp": [10**9 + 1, 10**9, 10**9]}
    assert bkit.load(seconds, keep="latest").r.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"row 2: user 1 already rated item 1 in row 0"):
        bkit.load(frame)


def test_titles_years_and_genres_become_the_catalog(load):
    text = 'user,movie_id,rating,movie,year,genre\n1,5,3,=1+1,,\n2,5,4,=1+1,1999,"War, Drama"\n'
    assert load(text).films.rows() == [(5, "=1+1", 1999, "War|Drama", 2)]
    accents = load("user,title,rating\n1,Ame\u0301lie,3\n2,Am\u00e9lie,4\n")
    assert accents.items.to_list() == ["Amélie"]


def test_frames_and_their_files(load, tmp_path):
    frame = pl.DataFrame(ROWS, ["userId", "movieId", "rating", "date"], orient="row")
    frame.write_parquet(tmp_path / "r [1].parquet")
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("any/mine.csv", PLAIN)
    for source in frame, frame.lazy(), tmp_path / "r [1].parquet", tmp_path / "r.zip":
        assert bkit.load(source).frame.rows() == ROWS
    assert load(gzip.compress(PLAIN.encode()), "r.csv.gz").frame.rows() == ROWS
    assert bkit.load({"user": ["6"], "item": [6], "rating": [1]}).frame.row(0) == ("6", 6, 1)


def test_workbooks(tmp_path):
    rows = [["Our ratings"], [], ["User", "Film", "Rating", "Date"], *ROWS]
    path = workbook(tmp_path / "r.xlsx", Notes=[["hello"]], Empty=[], Data=rows)
    assert bkit.load(path).frame.rows() == ROWS
    workbook(path, A=rows, B=[*rows, (3, "007", "x", datetime(2020, 1, 1))])
    with pytest.raises(ValueError, match="sheet="):
        bkit.load(path)
    with pytest.raises(ValueError, match="sheet 'B', row 8: the rating"):
        bkit.load(path, sheet="B")


def test_a_survey_needs_no_options(load, tmp_path):
    assert load(SURVEY).frame.rows() == ANSWERS
    assert load("Our class\n\n" + SURVEY.replace("Name", "")).frame.rows() == ANSWERS
    stamps = ["Timestamp", *["1/2/2027 10:00:00"] * 3]
    form = "\n".join(f"{s},{line},ok" for s, line in zip(stamps, SURVEY.splitlines(), strict=True))
    assert load(form).frame.rows() == ANSWERS
    rows = [["", "Alien", "Good, the Bad", 1917], ["Ann", 5, None, 2], ["Bob", 4, 3.5]]
    assert bkit.load(workbook(tmp_path / "s.xlsx", S=rows)).frame.rows() == ANSWERS[:4]


def test_pandas_frames_need_no_pyarrow(monkeypatch):
    pd = pytest.importorskip("pandas")
    for where in (
        pl._dependencies,
        pl._utils.construction.dataframe,
        pl._utils.construction.series,
    ):
        monkeypatch.setattr(where, "_PYARROW_AVAILABLE", False)
    frame = pd.DataFrame(ROWS, columns=["userId", "movieId", "rating", "date"])
    zoned = frame.assign(date=pd.to_datetime(frame["date"]).dt.tz_localize("Asia/Tokyo"))
    typed = frame.astype({"userId": "Int64", "movieId": "category", "rating": "Float64"})
    for source in frame, frame.set_index(["userId", "movieId"]), zoned, typed:
        assert bkit.load(source).frame.rows() == ROWS
    table = pd.DataFrame(ANSWERS, columns=["who", "film", "r"]).pivot_table("r", "who", "film")
    for source in table, table.rename_axis(None):
        assert sorted(bkit.load(source).frame.rows()) == sorted(ANSWERS)


def test_matrices():
    dense, rated = np.array([[5, 0], [0, 3], [1, 2]]), [(0, 0, 5), (1, 1, 3), (2, 0, 1), (2, 1, 2)]
    for matrix in sparse.csr_array(dense), sparse.csr_matrix(dense), np.where(dense, dense, np.nan):
        assert bkit.load(matrix).frame.rows() == rated
    with pytest.raises(ValueError, match="missing=0"):
        bkit.load(dense)
    assert bkit.load(dense, missing=0).frame.rows() == rated
    with pytest.raises(ValueError, match="user=0, item=1, rating=2"):
        bkit.load(np.array(rated))
    assert bkit.load(np.array(rated), user=0, item=1, rating=2).frame.rows() == rated


def test_a_parser_that_aborts_is_survived(tmp_path, monkeypatch):
    (tmp_path / "parser.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(binary, "__file__", str(tmp_path / "parser.py"))
    pl.DataFrame(ROWS, ["user", "item", "rating", "date"], orient="row").write_parquet(
        tmp_path / "r.pq"
    )
    with pytest.raises(ValueError, match="damaged"):
        bkit.load(tmp_path / "r.pq")


def test_a_stray_cell_is_refused(tmp_path):
    for far in "XFD1048576", "CZ1048576":  # too large to allocate; small enough to fill the memory
        with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["user", "item", "rating"])
            sheet.write(far, "x")
        with pytest.raises(ValueError, match="stray cell"):
            bkit.load(tmp_path / "r.xlsx")


def test_a_survey_without_names(load):
    numbered = load("Nr,A,B,C\n" + "".join(f"{n},1,5,3\n" for n in range(1, 8)))
    assert (numbered.users.to_list(), numbered.n_items) == ([1, 2, 3, 4, 5, 6, 7], 3)
    with pytest.raises(ValueError, match="wide=True"):
        load("A,B,C\n1,2,3\n3,2,1\n")
    assert load("A,B,C\n1,2,3\n3,2,1\n", wide=True).frame["user"].to_list() == [2] * 3 + [3] * 3


words = st.text('ab,;"\t\n|=é1 ', min_size=1, max_size=6).map(lambda text: f"x{text}x")


@given(st.dictionaries(st.tuples(words, words), st.integers(0, 100), min_size=1))
def test_any_text_survives_as_an_id(tmp_path_factory, given):
    rows = [(*pair, rating) for pair, rating in given.items()]
    path = tmp_path_factory.mktemp("text") / "r.csv"
    pl.DataFrame(rows, ["user", "item", "rating"], orient="row").write_csv(path)
    assert bkit.load(path, scale=(0, 100), alike=False).frame.rows() == rows


def test_the_cache_never_gives_a_wrong_result(load, monkeypatch):
    monkeypatch.setattr(parsed, "LARGE", 0)
    parses, parse = [], convert.from_file
    monkeypatch.setattr(convert, "from_file", lambda *args: parses.append(1) or parse(*args))
    load(PLAIN)
    mapped = load(PLAIN)
    assert (mapped.frame.rows(), len(parses)) == (ROWS, 1)
    assert mapped.u.flags.writeable and mapped.u.flags.aligned and type(mapped.u) is np.ndarray
    mapped.r[:] = 0
    assert (load(PLAIN).frame.rows(), len(parses)) == (ROWS, 1)
    del mapped
    (entry,) = (bkit.support.disk.cache_folder() / "sources").iterdir()
    whole = entry.read_bytes()
    for damaged in b"", whole[:-9], whole.replace(np.float32(4.5).tobytes(), bytes(4)):
        entry.write_bytes(damaged)
        assert load(PLAIN).frame.rows() == ROWS
    assert len(parses) == 4
    assert load(PLAIN.replace("4.5", "1.5")).r[0] == 1.5
    assert not load(PLAIN, date=False).dated


def test_a_cache_that_cannot_be_written_only_warns(load, monkeypatch):
    monkeypatch.setattr(parsed, "LARGE", 0)
    bkit.support.disk.cache_folder().write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="not cached"):
        assert load(PLAIN).frame.rows() == ROWS
