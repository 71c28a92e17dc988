import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright.core.errors import InputError
from scenewright.storage.prompts import Prompt, create_empty_layouts, read_prompts
from scenewright.structures.layout import Layout


def read_layouts(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(create_empty_layouts(read_prompts(tmp_path / name), 64))


def create_ids(*texts):
    return [layout.id for layout in create_empty_layouts((Prompt(text, "") for text in texts), 64)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "a cat, asleep\na café\n"),
        ("p.TXT", "\ufeff a cat,  asleep \r\n\r\na cafe\u0301"),
        ("p.csv", 'text\n"a cat, asleep"\na café\n'),
        ("p.csv", "prompt\na cat, asleep\na café\n"),
        ("p.csv", '\ufeffMy prompts,\n,\nNotes, Prompt \nx,"a cat, asleep"\n,\ny,a café\n'),
        ("p.csv", "sep=;\r\nnotes;CAPTION\r\nx;a cat, asleep\r\n;a café\r\n"),
        ("p.tsv", 'text\tnotes\n"a cat,\nasleep"\tx\na café\n'),
        ("p.csv", 'Prompts,Category\n"a cat, asleep",Text\na café,Colors\n'),
        ("p.csv", 'Prompt,\nid,text\n1,"a cat, asleep"\n2,a café\n'),
        ("p.csv", "Prompt\nby Ana\nid;text\n1;a cat, asleep\n2;a café\n"),
        ("p.csv", "Prompts\ntext\na cat, asleep\na café\n"),
        ("p.tsv", "Prompt\tCategory\tChallenge\tNote\na cat, asleep\tA\tB\t\n a café\tA\tB\tC"),
        ("p.jsonl", '{"include": [{}], "prompt": "a cat, asleep"}\r\n\n{"Prompt": "a café"}'),
        ("p.json", '{"text": "a cat, asleep", "id": 1}\n{"text": "a café", "id": 2}'),
        ("p.json", '["a cat, asleep",\n"a café"]'),
        ("p.json", '{"prompts": [{"caption": "a cat, asleep"}, "a café"]}'),
    ],
)
def test_separator_case_bom_and_title_do_not_change_the_prompts(tmp_path, name, content):
    assert [layout.caption for layout in read_layouts(tmp_path, name, content)] == [
        "a cat, asleep",
        "a café",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "id,text\n1,a cat\n2,\n", "line 3: the prompt is empty"),
        ("p.txt", "a cat\n🐕🐕\n", "line 2: the prompt has no letter or digit"),
        ("p.txt", "a cat\n\n" + "dog " * 200, "line 3: the prompt has 799 characters"),
        ("p.csv", "id,text\n1,a cat\n1,a dog\n", "line 3: the id '1' is already used at .*line 2"),
        ("p.csv", "id,text\n1,a cat, asleep\n", "line 2 has more cells"),
        ("p.csv", 'id,text\n1,"a cat\n2,a dog\n', "line 3: unexpected end of data"),
        ("p.csv", 'Title\nid,text\n1,"a\ncat"\n\n2,\n', "line 6: the prompt is empty"),
        ("p.csv", 'id,text\n1,"a" cat\n2,a dog\n', "line 2: ',' expected"),
        ("p.csv", "id,text\n1,для".encode("cp1251"), "Save it as UTF-8"),
        ("p.csv", "a cat\na dog\n", "needs a header"),
        ("p.txt", "a café".encode("cp1252"), "Save it as UTF-8"),
        ("p.txt", "a cat".encode("utf-16-le"), "Save it as UTF-8"),
        ("p.jsonl", '{"text": "a"}\n{"text": ', "line 2 isn't valid JSON"),
        ("p.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2 needs a string under the key text"),
        pytest.param("p.json", "[" * 10**6, "nested too deeply", id="deep"),
        ("p.xlsx", "PK", "files only"),
    ],
)
def test_invalid_files_raise_an_error_with_the_location(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_layouts(tmp_path, name, content)


@pytest.mark.parametrize(
    "texts", [['"Open" on a boat', '"Exit"'], ['"Open on a boat', "a fish", 'a ruler of 12"']]
)
def test_quotes_in_verbatim_tsv_are_text(tmp_path, texts):
    content = "".join(f"{text}\tx\n" for text in ["prompt", *texts])
    assert [layout.caption for layout in read_layouts(tmp_path, "p.tsv", content)] == texts


def test_a_prompt_that_resembles_a_header_is_kept(tmp_path):
    assert len(read_layouts(tmp_path, "p.csv", "prompt\na poster, text\na dog\n")) == 2
    assert len(read_layouts(tmp_path, "p.csv", "Prompts,Category\nA sign,Text\nA dog,Colors")) == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [("p.csv", "prompt,text\na,b\nc,d"), ("p.jsonl", '{"prompt": "a", "text": "b"}\n' * 2)],
)
def test_two_text_columns_get_one_note(tmp_path, capsys, name, content):
    assert read_layouts(tmp_path, name, content)[0].caption == "b"
    assert capsys.readouterr().err.count("'text' is read, and 'prompt' is ignored") == 1


def test_ids_are_stable_under_reordering_and_distinct_for_duplicates():
    first, dog, second = create_ids("a cat", "a dog", "a cat")
    assert create_ids("a bird", "a dog", "a cat", "a cat")[1:] == [dog, first, second]
    assert first != second


def test_an_explicit_id_is_preserved(tmp_path):
    assert read_layouts(tmp_path, "p.csv", "ID,text\n007,a cat\n")[0].id == "007"


def test_cells_are_not_parsed_as_missing_values_or_numbers(tmp_path):
    layouts = read_layouts(tmp_path, "p.csv", "id,text\nNA,null,,\n1.50,None\n")
    assert [(layout.id, layout.caption) for layout in layouts] == [("NA", "null"), ("1.50", "None")]


@given(st.sets(st.text("aA./\\ -_0é", min_size=1, max_size=4), min_size=2, max_size=30))
def test_file_names_are_portable_and_unique_ignoring_case(names):
    files = {Layout(name, "", 1, 1).file_name for name in names}
    assert len({file.lower() for file in files}) == len(names)
    assert all(file[0].isalnum() and file.isascii() and not {*"/\\ "} & {*file} for file in files)
