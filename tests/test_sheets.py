"""Cue sheets as people save them."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.comfy import ROOT

from score_audio.api.orders import read_orders
from score_audio.errors import ScoreError
from score_audio.evaluation.captions import read_captions
from score_audio.runtime.sheets import read_tables
from score_audio.settings import Bed, Delivery, OneShot

CLEAN = 'name,prompt,kind,seconds,lufs\nCafé door,"a door, creaking",one-shot,0.5,-16.5\n'
CLEAN += "Rain,rain,loop,30,\n"
EUROPEAN = "Level 2;;\r\n;;\r\nNAME;Prompt;Kind;Seconds (s);LUFS\r\n"
EUROPEAN += "Café door;a door, creaking;One Shot;0,5;\u201316,5\r\n;;\r\nRain;rain;LOOP;30 s;\r\n"


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def orders(tmp_path, content, delivery=None, **options):
    (path := tmp_path / "sheet").write_bytes(content.encode() if type(content) is str else content)
    return read_orders(path, options, delivery or Delivery())


XLSX = workbook(
    [["Read me first"]],
    [
        ["Level 2"],
        [],
        [None, "Name", "Prompt", "Kind", "Seconds", "LUFS"],
        [None, "Café door", "a door,\ncreaking", "one-shot", 0.5, -16.5, "a stray note"],
        [None, "Rain", "rain", "loop", 30],
    ],
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("-16", "\u221216").replace("30", "3E+01"),
        EUROPEAN,
        EUROPEAN.encode("cp1252"),
        EUROPEAN.replace(";", "\t").encode("utf-16"),
        ("\ufeff" + EUROPEAN).encode("utf-16-be"),
        XLSX,
    ],
    ids=[
        "marked",
        "true minus",
        "semicolons",
        "Windows-1252",
        "Unicode text",
        "big-endian",
        "XLSX",
    ],
)
def test_a_sheet_gives_the_same_orders_however_it_was_saved(content, tmp_path):
    clean, found = (orders(tmp_path, each).each for each in (CLEAN, content))
    assert [order.key("") for order in found] == [order.key("") for order in clean]
    assert [order.request.form for order in found] == [OneShot(0.5), Bed(30)]
    assert (found[0].delivery.name, found[0].delivery.lufs) == ("Café door", -16.5)


@given(
    st.lists(
        st.text("abc éÉüßñøç€\u2019“”\u2013…°", min_size=1).map(str.strip).filter(bool), min_size=1
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_accents_survive_every_encoding(tmp_path_factory, cells, encoding):
    csv.writer(text := io.StringIO()).writerows([["name", "prompt"], cells])
    content = text.getvalue().encode(encoding)
    (path := tmp_path_factory.getbasetemp() / "accents.csv").write_bytes(content)
    # A few runs of Windows' characters are also valid UTF-8.
    if encoding != "cp1252" or content.isascii() or "\ufffd" in content.decode(errors="replace"):
        assert list(read_tables(path)[0].rows)[1] == (2, cells)


@pytest.mark.parametrize("content", [EUROPEAN.encode("cp1252"), EUROPEAN.encode("utf-16"), XLSX])
def test_caption_lists_go_through_the_same_reader(content, tmp_path):
    (path := tmp_path / "captions").write_bytes(content)
    assert [caption.text for caption in read_captions(path)] == ["a door, creaking", "rain"]


def test_every_mistake_is_named_by_row_and_column(tmp_path):
    rows = [
        "My cues",
        "name,prompt,kind,seconds,variations,lufs,alpha,stereo",
        "Door,a door,oneshoot,20,2.5,16,50%",
        "",
        "door,,plain,0.3,,,,yes",
        ",下雨的声音很大,loop,121",
        "Wind,wind,plain,2,1,-20,0,5,no",
    ]
    with pytest.raises(ScoreError) as refusal:
        orders(tmp_path, "\n".join(rows))
    assert [line.split(":")[0][:30] for line in refusal.value.args[1:]] == [
        *(f"Row 3, {column}" for column in ("kind", "variations", "lufs", "alpha")),
        *(f"Row 5, {column}" for column in ("prompt", "seconds", "stereo", "name")),
        *(f"Row 6, {column}" for column in ("name", "prompt", "seconds")),
        "Row 7 has more cells than the ",
    ]


@pytest.mark.parametrize(
    ("content", "delivery", "message"),
    [
        ("", None, "no header row"),
        ("name,prompt\n", None, "no cues"),
        ("name,prompt,Prompt\na,b,c", None, "Row 1, prompt: two columns"),
        ('name,prompt\na,"rain\nb,wind\n', None, 'lone " mark'),
        ('name,prompt,kind\na,"rain,loop\nb,wind\n', None, 'lone " mark'),
        ("name,prompt,Length (ms)\na,rain,100", None, "in seconds"),
        ("name,prompt\na,#N/A", None, "Row 2, prompt: Its formula gives #N/A"),
        (
            workbook([["name", "prompt", "lufs"], ["a", "b", "=1-20"]]),
            None,
            "C2 has no saved value",
        ),
        (CLEAN.encode("utf-16")[:-1], None, "cut off"),
        (b"PK\3\4 cut off", None, "is not XLSX"),
        (CLEAN, Delivery("flac16"), "Row 3: FLAC has no place"),
        (CLEAN, Delivery(pattern="{category}-{name}"), "Row 2: .* needs a category"),
        ("name,prompt\n" + "".join(f"{n},x\n" for n in range(10_001)), None, "more than 10000"),
    ],
    ids=range(13),
)
def test_a_sheet_that_cannot_be_made_says_why(content, delivery, message, tmp_path):
    with pytest.raises(ScoreError, match=message):
        orders(tmp_path, content, delivery)


def test_notes_line_breaks_merged_cells_and_other_tabs_change_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in (["name", "prompt", "kind"], ["a", "rain, then wind, far", "loop"], ["b", "wind"]):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.create_sheet().append(["name", "prompt", "kind", "lufs"])
    book.save(content := io.BytesIO())
    typed = 'name,prompt,kind,\na,"rain,\nthen wind, far",loop,ask\nb,wind,loop,\n'
    found, wanted = (orders(tmp_path, each) for each in (content.getvalue(), typed))
    assert [order.key("") for order in found.each] == [order.key("") for order in wanted.each]
    assert "Only the first worksheet" in found.remarks[0]


def test_flags_fill_empty_cells_and_a_cue_keeps_its_seed_in_any_row(tmp_path):
    rows = ["a,rain,,,hi", "b,rain,plain,0.9,"]
    options = {"one_shot": True, "alpha": 0.2, "variations": 8}
    found, turned = (
        orders(tmp_path, "\n".join(["name,prompt,kind,alpha,notes", *each]), **options)
        for each in (rows, rows[::-1])
    )
    a, b = (order.request for order in found.each)
    assert (a.form, a.judging.alpha, b.form, b.judging.alpha) == (OneShot(), 0.2, None, 0.9)
    assert a.plan.seed != b.plan.seed and a.plan.budget == 32
    assert [o.key("") for o in found.each] == [o.key("") for o in turned.each][::-1]
    assert found.remarks == ["These columns are not read: notes."]


def test_the_example_has_a_dozen_cues_and_a_delivered_folder_still_knows_them():
    example = read_orders(ROOT / "docs/example-cues.csv", {"model": "mini-2"}, Delivery())
    assert (len(example.each), example.remarks) == (12, [])
    assert [example.each[row].key("") for row in (0, 8)] == ["093d792637f8adb3", "a5bee646f89cc1ff"]
