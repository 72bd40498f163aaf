import bz2
import csv
import datetime
import gzip
import hashlib
import io
import itertools
import lzma
import random
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from covjax.data import limits, read_table
from covjax.errors import InputError

CLEAN = "district,cases,rate\n01001,12,1.5\nNA,7,-2.25\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def assert_clean(table):
    assert table.columns == ["district", "cases", "rate"]
    assert table.keys("district").tolist() == ["01001", "NA"]
    assert table.numbers("cases").tolist() == [12, 7]
    assert table.numbers("rate").tolist() == [1.5, -2.25]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("folder/t.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


NAMES = ["München", "NA", "01001", "Bonn, Stadt", "Côte d'Ivoire", 'the "Ruhr"', "a;b", "Gießen"]
DATE_FORMS = [
    "{0:%Y-%m-%d}",
    "{0:%d.%m.%Y}",
    "{0.day}.{0.month}.{0:%y}",
    "{0.month}/{0.day}/{0:%y}",
    "{0:%d/%m/%Y} 08:30",
    "{0:%Y/%m/%d}",
    "{0:%Y-%m-%d}T23:30:00-05:00",
    "{0:%d %b %Y}",
    "{0:%Y%m%d}",
]


def random_rows(rng):
    first = datetime.date(2020, 3, 25)  # settles the order of day and month
    return [
        {
            "district": rng.choice(NAMES),
            "date": first + datetime.timedelta(i and rng.randrange(400)),
            "cases": rng.randrange(10 ** rng.randrange(1, 10)),
            "rate": np.nan if i and rng.random() < 0.2 else rng.randrange(-(10**6), 10**6) / 100,
        }
        for i in range(rng.choice([3, 8, 70]))
    ]


def save_somehow(rows, rng):
    """The rows as some person, program and locale might have saved them."""
    separator = rng.choice(",;\t")
    marks = rng.choice([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")])
    local = str.maketrans({",": marks[0], ".": marks[1]})
    date_form, gap = rng.choice(DATE_FORMS), rng.choice(["", "NA", "n/a", "-"])
    formats = {
        "district": str,
        "date": date_form.format,
        "cases": lambda value: f"{value:,}".translate(local),
        "rate": lambda value: gap if np.isnan(value) else f"{value:,.2f}".translate(local),
    }
    columns = rng.sample(list(formats), 4)
    lines = [[formats[column](row[column]) for column in columns] for row in rows]
    if rng.random() < 0.3:
        lines.insert(rng.randrange(len(lines)), rng.choice([[], [""] * 4]))
    lines.insert(0, [rng.choice([str, str.upper, " {} ".format])(column) for column in columns])
    above = [[["Cases, by district"], []], [["Fälle", "", "", ""]], [["Exported", "2021-05-01"]]]
    below = [[[], ["Source: RKI; own work"]], [["* provisional", "", "", ""]], [[""] * 4] * 2]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    end = rng.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=end
    )
    writer.writerows(rng.choice([[], *above]) + lines + rng.choice([[], *below]))
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    return rng.choice([bytes, gzip.compress])(data)


@pytest.mark.parametrize("seed", range(120))
def test_a_table_saved_in_any_way_gives_the_same_values(read, seed):
    rng = random.Random(seed)
    rows = random_rows(rng)
    table = read(save_somehow(rows, rng))
    assert table.keys("district").tolist() == [row["district"] for row in rows]
    assert table.times("date").tolist() == [row["date"] for row in rows]
    assert_array_equal(table.numbers("rate"), [row["rate"] for row in rows])
    cases = [row["cases"] for row in rows]
    try:
        assert table.numbers("cases").tolist() == cases
    except InputError as error:
        # Only counts that all look like 57.283 or 346 leave the decimal mark open.
        assert "decimal=" in str(error) and max(cases) < 10**6


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", ").replace("1.5", '"1.5"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("5\n", "5,\n"),
        CLEAN.replace("NA", "NA\0"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("NA", "   \nNA"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Place,Counts,\n" + CLEAN,
        "# made by a script\n\n\n" + CLEAN,
        CLEAN + "Total,19,-0.75\n",
        CLEAN + "Gesamtergebnis,19,-0.75\n",
        CLEAN + "Ergebnis,19,\n",
        CLEAN + ",,\nSumme,19,-0.75\nMittelwert,9.5,-0.375\nMax,12,1.5\n",
        CLEAN + "Average:,9.5,-0.375\n",
        CLEAN.replace("rate\n", "rate\n,persons,%\n"),
        CLEAN.replace("rate\n", "rate\n-,-,[1/d]\n"),
        CLEAN.replace("rate\n", "rate\n,-,-\n"),
        CLEAN + "Source:,RKI,2020\n",
        CLEAN + "\nNumbers may change, be revised, be late, or be wrong\n",
        CLEAN + '"A note\nof two lines."\n',
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        pa.compress(CLEAN.encode(), "zstd", asbytes=True),
        tarred(CLEAN.encode()),
        zipped({"t.csv": CLEAN, "__MACOSX/._t.csv": "\0", "README.txt": "Read me"}),
    ],
    ids=itertools.count(),
)
def test_packing_and_surroundings_change_nothing(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "word", ["Ö", "ß", "Köln", "Größe", "5 €", "„ä“", "São Tomé", "Ærø", "µg/m³", "±3°", "ÉÈ"]
)
def test_short_western_text_never_becomes_mojibake(read, word, encoding):
    assert read(f"a;b\n{word};1\n".encode(encoding)).keys("a").tolist() == [word]


def test_other_encodings_are_read_only_when_named(read):
    data = "city,n\n武汉,1\n上海,2\n".encode("gb18030")
    with pytest.raises(InputError, match="encoding="):
        read(data)
    assert read(data, encoding="gb18030").keys("city").tolist() == ["武汉", "上海"]
    with pytest.raises(InputError, match="encoding="):
        read(data, encoding="klingon")


def test_rows_that_are_left_out_are_reported(read):
    table = read("Title\n\nunit,n\nA,1\n\nB,2\nTotal,3\nSource: us\n")
    assert table.row_numbers.tolist() == [4, 6]
    assert table.notes == (
        "Rows left out above the header: 1, from 'Title'.",
        "Empty rows left out: 1.",
        "Rows left out as notes: 1, from row 8, 'Source: us'.",
        "Rows left out because they sum up the table: 1, from row 7.",
    )
    assert read(CLEAN).notes == ()


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("k,a,b\nUlm,1,2\nBad Tölz,,\n", ["Ulm", "Bad Tölz"]),
        ("k,a,b\n2020-03-01,1,2\n\n2020-03-02,,\n", ["2020-03-01", "2020-03-02"]),
        ("k,a,b\nUlm,1,2\n\nKiel,1\n", ["Ulm", "Kiel"]),
        ("k,a\nmen,1\nTotal,2\nmen,3\nTotal,4\n", ["men", "Total", "men", "Total"]),
        ("k,a\n#1 clinic,1\n#2 clinic,2\n", ["#1 clinic", "#2 clinic"]),
        ("k,a,b\nyes,,\nno,yes,no\nno,no,7\n", ["yes", "no", "no"]),
        ("k,a,\nyes,no,\nno,no,\nno,yes,a stray remark\n", ["yes", "no", "no"]),
        ("k,a,b,\nja,nein,ja,nachfragen\nnein,ja,nein,\n", ["ja", "nein"]),
        ("k,a,b,\nAnn,m,East,ask\nBob,f,West,\nCy,m,West,\n", ["Ann", "Bob", "Cy"]),
        ("k,a\nAnn,1\nMax,2\nTotal,3\n", ["Ann", "Max"]),
        ("a,k\n1,good\n2,average\n", ["good", "average"]),
        ("k,a,b\nAnn,m,\nBob,f,3\n", ["Ann", "Bob"]),
        (",k,a\n0,x,y\n1,z,y\n", ["x", "z"]),
        ("k,2019,2020\nUlm,1,2\n", ["Ulm"]),
        ("Source,RKI\nExported,2021-05-01\n\nk,a\nUlm,1\nKiel,2\n", ["Ulm", "Kiel"]),
        ("k\nyes\nno\n", ["yes", "no"]),
        ('k,a\n"two\nlines",1\nx,2\n', ["two\nlines", "x"]),
    ],
)
def test_data_is_not_mistaken_for_titles_or_notes(read, content, keys):
    assert read(content).keys("k").tolist() == keys


def test_short_rows_keep_their_place_and_are_reported(read):
    table = read("k,a,b\nx,1,2\ny,3\nz,4,5\nw,6,7\n")
    assert_array_equal(table.numbers("b"), [2, np.nan, 5, 7])
    assert "from row 3" in table.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n \n", "is empty"),
        ("a,b\n", "no rows"),
        (",,\n,,\n", "no rows"),
        ("k,a,b\nUlm,1,2\nBonn, Stadt,3,4\nKiel,5,6\n", "row 3: '4' stands beyond"),
        ("k,a\nUlm,1,5\nKiel,2,5\n", "row 2: '5' stands beyond"),
        ('a,k\n1,Ulm\n2,"Bonn\n3,Kiel\n4,Hof\n', "row 3: a quotation mark"),
        (CLEAN.encode("utf-16-le"), "encoding="),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "not a CSV"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot unpack"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "'a.csv', 'b.csv'"),
        (zipped({"xl/workbook.xml": "<"}), "Cannot open the workbook"),
        (b"PAR1\x15\x04cut short", "as Parquet"),
    ],
    ids=itertools.count(),
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / name)


def test_a_workbook_gives_the_same_values(read):
    rows = [["Title"], [], ["district", "cases", "rate"], ["01001", 12, 1.5], ["NA", "7", -2.25]]
    assert_clean(read(workbook(data=[*rows, [], ["Source: us"]], about=[["Read me"]])))


def test_a_workbook_keeps_its_types_and_row_numbers(read):
    rows = [
        [],
        ["id", "day", "x"],
        [1001, datetime.datetime(2020, 3, 4, 12), 1.234],
        [2, None, "?!"],
    ]
    table = read(workbook(data=rows))
    assert table.keys("id").tolist() == ["1001", "2"]
    assert table.dates("day").tolist() == [datetime.date(2020, 3, 4), None]
    assert table.take([0]).numbers("x").tolist() == [1.234]
    with pytest.raises(InputError, match="column 'x', row 4"):
        table.numbers("x")


def test_thousands_points_typed_into_a_workbook_are_not_decimals(read):
    table = read(workbook(data=[["n", "rate"], ["1.200", "1,5"], [7, "2,25"]]))
    assert table.numbers("n").tolist() == [1200, 7]


def test_a_text_with_a_point_beside_whole_numbers_is_in_doubt(read):
    data = workbook(data=[["k", "n"], ["a", 987], ["b", "1.234"]])
    with pytest.raises(InputError, match=r"row 3: '1\.234'.*decimal="):
        read(data).numbers("n")
    assert read(data, decimal=",").numbers("n").tolist() == [987, 1234]
    with pytest.raises(InputError, match="decimal="):
        read(workbook(data=[["n", "r"], ["1,234", 0.5], ["2,345", "-"]])).numbers("n")


def test_a_formula_that_was_never_computed_is_named(read):
    rows = [["k", "n"], ["a", 1], ["b", None]]
    data = workbook(bad=[*rows, ["c", "=B2*2"], ["d", 4]], good=[*rows, ["Total", "=SUM(B2:B3)"]])
    with pytest.raises(InputError, match="cell B4: the formula"):
        read(data, sheet="bad")
    assert_array_equal(read(data, sheet="good").numbers("n"), [1, np.nan])


def test_several_sheets_need_a_choice(read):
    data = workbook(East=[["a", "b"], [1, 2]], West=[["a", "b"], [3, 4]])
    with pytest.raises(InputError, match=r"'East', 'West'.*sheet="):
        read(data)
    with pytest.raises(InputError, match="no sheet 'North'"):
        read(data, sheet="North")
    assert read(data, sheet="west").numbers("a").tolist() == [3]


def test_parquet_gives_the_same_values(read):
    frame = pd.DataFrame({"district": ["01001", "NA"], "cases": [12, 7], "rate": [1.5, -2.25]})
    assert_clean(read(frame.astype({"district": "category"}).to_parquet()))


def test_the_hash_is_that_of_the_file(read):
    data = gzip.compress(CLEAN.encode())
    assert read(data).sha256 == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"t.csv": data})])
def test_too_many_bytes_are_refused_however_well_they_pack(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"the most that covjax reads.*split the file"):
        read(pack(b"a,b\n" + b"1,2\n" * 1000))


def test_too_many_cells_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    for content in (CLEAN, pd.DataFrame({"a": range(6)}).to_parquet()):
        with pytest.raises(InputError, match="at most"):
            read(content)


def test_a_stray_cell_far_from_the_table_is_refused_before_it_fills_memory(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "x"
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        read(file.getvalue())


def test_a_file_that_cannot_fit_in_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr("covjax.memory.free_memory", lambda: 100)
    with pytest.raises(InputError, match="of memory"):
        read(CLEAN)


@pytest.mark.parametrize(
    "file", ["owid_covid_data_five_countries.csv", "time_series_covid19_deaths_global.csv"]
)
def test_published_files_agree_with_pandas(mirror, file):
    table = read_table(mirror / "vaccination" / file)
    frame = pd.read_csv(mirror / "vaccination" / file, low_memory=False)
    assert table.columns == list(frame)
    for column in frame.select_dtypes("number"):
        assert_array_equal(table.numbers(column), frame[column])


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    book = openpyxl.Workbook()
    for row in ([], [None, "k", "n"], [None, "Ulm", 1], [None, None, 2], [None, "Hof", 3]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(file := io.BytesIO())
    table = read(file.getvalue())
    assert (table.columns, table.keys("k").tolist()) == (["k", "n"], ["Ulm", "Ulm", "Hof"])


def test_many_short_rows_keep_their_order_and_row_numbers(read):
    lines = [f"{i},{i}" if i % 7 == 0 else f"{i},{i},1" for i in range(2, 300)]
    table = read("\r\n".join(["row,a,b", *lines]))
    assert table.numbers("row").tolist() == table.row_numbers.tolist() == list(range(2, 300))
    assert_array_equal(np.isnan(table.numbers("b")), table.row_numbers % 7 == 0)


def test_the_upper_of_two_header_rows_fills_the_gaps_in_the_lower(read):
    table = read("key,area,people,,\n,,all,men,women\nUlm,1,5,2,3\nHof,2,9,4,5\n")
    assert table.columns == ["key", "area", "all", "men", "women"]


@pytest.mark.parametrize("last", ["yes,,", "Nein", "\nTRUE,,"])
def test_a_last_row_with_one_answer_is_no_note(tmp_path, last):
    (file := tmp_path / "people.csv").write_text(f"fever,cough,age\n1,0,40\n{last}\n")
    assert read_table(file).flags("fever").tolist() == [1, last != "Nein"]
