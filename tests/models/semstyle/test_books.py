import textwrap

import pytest

from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.models.semstyle import books
from scenewright.models.semstyle.books import find_books, read_book
from scenewright.models.semstyle.corpora import extract_clauses
from scenewright.models.semstyle.sentences import format_sentence, read_sentences
from scenewright.stages.data_preparation import read_style

PARAGRAPHS = [
    "Mr. Hale didn't open the café until noon, when the rain had stopped and the first "
    "carts came rattling up from the harbour. Nobody was waiting at the door.",
    '"The boat has gone," said Mary. "I watched it from the top of the hill with Captain '
    'Wood until the sail was a speck."',
]
CLEAN = "\n".join(PARAGRAPHS)
WRAPPED = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in PARAGRAPHS)
CURLY_QUOTED = CLEAN.replace("'", "\u2019").replace('"T', "\u201cT").replace('"I', "\u201cI")
GUTENBERG = (
    "The Project Gutenberg eBook of Boats\n\nYou may copy it under the terms of the licence.\n\n"
    "*** START OF THE PROJECT GUTENBERG EBOOK BOATS ***\n\nCHAPTER I.\nTHE RAIN\n\n"
    f"{WRAPPED.replace('has gone', '_has_ gone')}\n\n"
    "*** END OF THE PROJECT GUTENBERG EBOOK BOATS ***\n\nThe Foundation is a corporation.\n"
)
FILE_CONTENTS = {
    "clean": CLEAN.encode(),
    "wrapped": WRAPPED.encode(),
    "indented": textwrap.indent(WRAPPED, "\t").encode(),
    "windows": WRAPPED.replace("\n", "\r\n").encode("utf-8-sig"),
    "curly": CURLY_QUOTED.replace('"', "\u201d").encode(),
    "tex": CLEAN.replace('"T', "``T").replace('"I', "``I").replace('"', "''").encode(),
    "entities": CLEAN.replace('"', "&quot;").replace("'", "&#39;").encode(),
    "gutenberg": GUTENBERG.encode(),
    "markdown": f"# The rain came down on the town and it went on for days.\n{WRAPPED}".encode(),
}


@pytest.mark.parametrize("variant", FILE_CONTENTS)
def test_paragraphs_are_independent_of_file_formatting(variant, tmp_path):
    (tmp_path / "book.txt").write_bytes(FILE_CONTENTS[variant])
    assert "\n".join(read_book(tmp_path / "book.txt")) in (CLEAN, " ".join(PARAGRAPHS))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(CLEAN, "cp1252"), (CLEAN, "utf-16"), (CLEAN, "utf-16-le"), ("Лодка ушла.", "cp1251")],
    ids=["cp1252", "utf-16", "utf-16-without-bom", "cp1251"],
)
def test_other_encodings_are_rejected_with_the_file_name(text, encoding, tmp_path):
    (tmp_path / "book.txt").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=r"book\.txt.* Save it as UTF-8"):
        read_book(tmp_path / "book.txt")


def test_title_is_separate_from_the_first_paragraph(tmp_path):
    (tmp_path / "book.txt").write_text(f"The Rain\n{WRAPPED}", "utf-8")
    assert read_book(tmp_path / "book.txt") == ["The Rain", *PARAGRAPHS]


def test_directory_yields_each_visible_text_file_once(tmp_path):
    for name in ("b.TXT", "more/a.md", "cover.jpg", ".notes.txt", ".git/c.txt", "~$b.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_books([tmp_path, tmp_path / "b.TXT"]) == [
        tmp_path / "b.TXT",
        tmp_path / "more/a.md",
    ]


def test_invalid_sources_are_rejected_with_a_hint(tmp_path, monkeypatch):
    (tmp_path / "book.epub").touch()
    messages = {"": "contains no .txt", "missing": "doesn't exist", "book.epub": "as .txt"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            find_books([tmp_path / name])
    (tmp_path / "zipped.txt").write_bytes(b"PK\3\4\0\0" + bytes(range(256)) * 5 + b"\0")
    with pytest.raises(InputError, match="isn't UTF-8 text"):
        read_book(tmp_path / "zipped.txt")
    monkeypatch.setattr(books, "MAX_MEGABYTES", 0.001)
    with pytest.raises(InputError, match="the limit is"):
        find_books([tmp_path])


def test_prose_is_split_into_short_declarative_clauses():
    clauses = extract_clauses(
        [
            *PARAGRAPHS,
            "The door was shut; the windows were all dark. Where has the old dog gone? It rained.",
            "She lit the lamp, and the cat ran to the fire. He fed the dog and the cat.",
            "'The boys' coats are wet,' she said to the maid. A cold night in the hills.",
            "Nobody was waiting at the door. The fare (or so he said) was 12 shillings.",
        ]
    )
    assert [format_sentence(clause) for clause in clauses] == [
        "nobody was waiting at the door",
        "the boat has gone",
        "I watched it from the top of the hill with Captain Wood until the sail was a speck",
        "the door was shut",
        "the windows were all dark",
        "she lit the lamp",
        "the cat ran to the fire",
        "he fed the dog and the cat",
        "the boys' coats are wet",
    ]


def test_stage_reads_every_source_and_rejects_too_few_sentences(tmp_path, capsys):
    def run_stage(sources):
        params, outputs = {"styles.noir": sources}, ("data/styles/noir",)
        read_style.run(
            StageContext(
                "read_style",
                tmp_path,
                params,
                (),
                outputs,
                tmp_path,
                tmp_path,
                1,
                {"style": "noir"},
            )
        )
        return set(map(format_sentence, read_sentences(tmp_path / outputs[0] / "train.parquet")))

    (tmp_path / "book.txt").write_bytes(FILE_CONTENTS["gutenberg"])
    (tmp_path / "empty.txt").touch()
    with pytest.raises(InputError, match=r"'noir' has 3 sentences .* at least 50.* styles\.noir"):
        run_stage("book.txt")
    sentences = run_stage(["book.txt", "empty.txt", "builtin:demo"])
    assert "the boat has gone" in sentences
    assert sum(text.startswith("once there was a") for text in sentences) > 5
    assert "empty.txt holds no prose" in capsys.readouterr().out
