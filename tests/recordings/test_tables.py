import pytest

from eegcomplete.recordings.tables import read_table, write_table

CLEAN = "onset\tduration\tNote\n1.5\t2\tµV, noisy\n3\tn/a\tn/a\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.tsv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "table.tsv", ("onset", "duration"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("\n", "\t\t\n") + "\t\t\t\n\n",
        "Marked on Monday\n\n" + CLEAN.replace("onset", " Onset "),
        'sep=;\nduration;ONSET;Note\n2;1,5;"µV, noisy"\n;3\n',
        '"onset", "duration", "Note"\n1.5, 2, "µV, noisy"\n3, N/A,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    first, second = read(tmp_path, text)
    assert (first.number("onset"), first.number("duration"), first["Note"]) == (1.5, 2, "µV, noisy")
    assert second == {"onset": "3", "duration": "n/a", "Note": "n/a"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start\tduration\n1\t2\n", "no line that names the columns onset, duration"),
        ("onset\tduration\tOnset\n1\t2\t3\n", "two columns named 'onset'"),
        ("onset,duration\n1,5,2\n", "line 2: '2' stands under no column"),
        ('onset\tduration\n"1\t2\n3\t4\n', "unclosed quote"),
        ("onset\tduration\n1,234\t2\n", "line 2: the onset '1,234' may hold decimals or thousands"),
        ("onset;duration\n1.234;2\n", "may hold decimals or thousands"),
        ("onset\tduration\n\n01.Mai\t2\n", "line 3: the onset '01.Mai' is not a number"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)[0].number("onset")


@pytest.mark.parametrize("text", ["onset;duration\n3.125;0.5", "onset\tduration\n3,125\t0,5"])
def test_other_numbers_show_which_mark_is_the_decimal_one(tmp_path, text):
    assert read(tmp_path, text)[0].number("onset") == 3.125


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(ValueError, match="Save it again as UTF-8"):
        read(tmp_path, CLEAN, encoding)


def test_a_written_table_has_one_line_a_row(tmp_path):
    write_table(tmp_path / "out.tsv", [{"a": "x\ty\nz", "b": None}, {"a": "", "c": 0}])
    assert (tmp_path / "out.tsv").read_text() == "a\tb\tc\nx y z\tn/a\tn/a\nn/a\tn/a\t0\n"


@pytest.mark.parametrize("words", [['"Stop,"', "said"], ['"Come', 'here."'], ['5" disk', '""']])
@pytest.mark.parametrize("optional", [(), ("word",)])
def test_quotation_marks_between_tabs_are_text(tmp_path, words, optional):
    text = "onset\tword\tmore\n" + "".join(f"1\t{word}\tx\n" for word in words)
    (tmp_path / "in.tsv").write_text(text)
    write_table(tmp_path / "out.tsv", read_table(tmp_path / "in.tsv", ["onset"], optional))
    assert (tmp_path / "out.tsv").read_text() == text


def test_a_spreadsheets_quotes_hide_no_value_tab_or_bad_mark(tmp_path):
    (tmp_path / "in.tsv").write_text('onset\tkind\n"1,5"\t"BAD_pop, left"\n2\t"a\tb"\n')
    first, second = read_table(tmp_path / "in.tsv", ["onset"], ["kind"])
    assert (first.number("onset"), first["kind"], second["kind"]) == (1.5, "BAD_pop, left", "a\tb")
