import pytest

from score_audio.errors import ScoreError
from score_audio.evaluation.captions import Caption, read_captions
from score_audio.evaluation.recordings import AudioFolder

WANTED = [("a.wav", "A dog barks, twice"), ("b.wav", "Café noise")]


def read(tmp_path, content):
    path = tmp_path / "captions.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_captions(path)


@pytest.mark.parametrize(
    "content",
    [
        'file,caption\na.wav,"A dog barks, twice"\nb.wav,Café noise\n',
        "file,caption\na.wav,A dog barks, twice\nb.wav,Café noise",
        "\ufeffFile Name;CAPTION\r\na.wav;A dog barks, twice\r\n;\r\n\r\nb.wav;Café noise\r\n",
        "caption\tid\tpath\nA dog barks, twice\t1\ta.wav\nCafé noise\t2\tb.wav\n",
        'Set, 1,,\n,,\n file , caption ,\n a.wav , "A dog barks,\ntwice",\nb.wav,Café noise,\n',
        "sep=;\nfile;caption\ra.wav;A dog barks, twice\rfile;caption\rb.wav;Café noise\r",
        "```csv\nfile,caption\na.wav,A dog barks, twice\nb.wav,Café noise\n```\n",
        "a.wav|A dog barks, twice\nb.wav|Café noise\n",
        "a.wav,A dog barks, twice\nb.wav,Café noise\n",
    ],
    ids=[
        "clean",
        "unquoted",
        "excel",
        "reordered",
        "title",
        "joined",
        "pasted",
        "no header",
        "typed",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, content):
    assert [(c.names[0], c.text) for c in read(tmp_path, content)] == WANTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no captions"),
        ("name,words\nx,y\n", "no header"),
        ("file\na.wav\nb.wav\n", "files but no captions"),
        ("file,caption\n", "no captions"),
        ("file,caption\na.wav,rain\nb.wav,\n", "Line 3 .* no caption"),
        ("caption,file\nrain, then wind,a.wav\n", "Line 2 .* quotes"),
        ('file,caption\na.wav,"rain\nb.wav,wind\n', "unpaired"),
        (bytes(range(256)), "neither text nor XLSX"),
    ],
)
def test_an_unclear_list_names_the_cause(tmp_path, content, message):
    with pytest.raises(ScoreError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "A dog barks, twice\nRain, then wind\n",
        '\ufeff"A dog barks, twice",,\r\n,,\r\n"Rain, then wind",,\r\n',
        "Prompt\n\nA dog barks, twice\n  Rain, then wind  ",
        "My list;\nID;Caption\n1;A dog barks, twice\n2;Rain, then wind\n",
    ],
    ids=["lines", "spreadsheet", "header", "no files"],
)
def test_prompts_need_no_files(tmp_path, content):
    assert read(tmp_path, content) == [
        Caption("A dog barks, twice", ()),
        Caption("Rain, then wind", ()),
    ]


def test_a_prompt_is_not_taken_for_a_header(tmp_path):
    prompts = ["rain", "A phone beeps, text", "text", "wind, far away"]
    assert [caption.text for caption in read(tmp_path, "\n".join(prompts))] == prompts


def test_audiocaps_gives_each_clips_first_caption(shared_data):
    captions = read_captions(shared_data / "audiocaps/test.csv")
    assert len(captions) == 975
    assert all(caption.text and "\r" not in caption.text for caption in captions)
    third = read_captions(shared_data / "audiocaps/test.csv", nth=3)
    assert [c.names[0] for c in third] == [c.names[0] for c in captions]
    assert sum(a.text != b.text for a, b in zip(captions, third, strict=True)) > 900


@pytest.mark.parametrize(
    "name",
    [
        "-ab_1.wav",
        "Y-ab_1.WAV",
        "test/-ab_1_20.flac",
        "7.wav",
        "Y-ab_1_20.000_30.000.wav",
        "-ab_1_20000_30000.wav",
    ],
)
def test_audiocaps_audio_is_found_under_its_usual_names(tmp_path, name):
    rows = "audiocap_id,youtube_id,start_time,caption\n"
    rows += "7,-ab_1,20,First\n9,x,0,Other\n8,-ab_1,20,Second\n"
    first, other = read(tmp_path, rows)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    folder = AudioFolder(tmp_path)
    assert (first.text, folder.find(first), folder.find(other)) == ("First", tmp_path / name, None)


def test_files_are_found_by_any_spelling_but_never_guessed(tmp_path):
    for name in ("dogs/1.wav", "rain/1.wav", "rain/Roof.ogg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def find(name):
        return AudioFolder(tmp_path).find(Caption("", (name,)))

    assert (
        find("Dogs\\1.WAV")
        == find("./dogs/1")
        == find("C:\\sfx\\dogs\\1.wav")
        == tmp_path / "dogs/1.wav"
    )
    assert find("roof") == tmp_path / "rain/Roof.ogg"
    assert find("wind/Roof.ogg") is None
    with pytest.raises(ScoreError, match="could be"):
        find("1.wav")
