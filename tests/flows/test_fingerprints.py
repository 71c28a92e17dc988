import pytest

from scenewright.flows.fingerprints import Fingerprinter, read_module

FILES = {
    "stages/__init__.py": "",
    "stages/draw.py": "import torch\ndef run():\n    from scenewright.pens import pen",
    "scenewright/__init__.py": "",
    "scenewright/pens/__init__.py": "",
    "scenewright/pens/pen.py": "from ..ink import BLUE\nNIB = 'nib.json'",
    "scenewright/pens/nib.json": "{}",
    "scenewright/ink.py": "BLUE = 1",
    "scenewright/paper.py": "",
}


def compute_digest(tmp_path, source):
    (tmp_path / "module.py").write_text(source)
    return read_module(tmp_path / "module.py")["digest"]


def test_a_stage_reaches_what_it_imports_and_the_files_that_those_name(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    directories = dict.fromkeys(("stages", "scenewright"), tmp_path)
    reached = Fingerprinter(tmp_path / "cache", directories).hash_module("stages.draw")
    assert reached.keys() == FILES.keys() - {"scenewright/paper.py"}


def test_layout_comments_and_docstrings_do_not_count(tmp_path):
    plain, reformatted = (
        "def f(a): return (a, 'x')",
        'def f(\n a,\n):\n "Doc."\n return a, "x" # Why.',
    )
    assert compute_digest(tmp_path, plain) == compute_digest(tmp_path, reformatted)


def test_metric_declarations_do_not_count(tmp_path):
    old, new = "METRICS = {'a': Metric('Old', '')}", "METRICS = {'a': Metric('New', '')}"
    assert compute_digest(tmp_path, old) != compute_digest(tmp_path, new)
    header = "from scenewright.evaluation.metrics import Metric\n"
    assert compute_digest(tmp_path, header + old) == compute_digest(tmp_path, header + new)


def test_error_messages_do_not_count(tmp_path):
    assert compute_digest(tmp_path, "raise E('old')") == compute_digest(
        tmp_path, "raise E(f'new {value}')"
    )
    assert compute_digest(tmp_path, "raise E('old')") != compute_digest(
        tmp_path, "raise Other('old')"
    )


@pytest.mark.parametrize(
    "pair",
    [
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = False"),
        ("x = ''", "x = None"),
        ("x = a + b", "x = a - b"),
        ("x[1:]", "x[:1]"),
        ("f'{a}'", "f'{a!r}'"),
        ("from . import a", "from .. import a"),
    ],
)
def test_every_change_of_meaning_counts(tmp_path, pair):
    assert compute_digest(tmp_path, pair[0]) != compute_digest(tmp_path, pair[1])


def test_a_digest_is_the_same_in_every_python(tmp_path):
    source = "class A:\n  def f(self, *, w=2):\n    return f'{self!r:>{w}} é'"
    assert compute_digest(tmp_path, source) == "4ab73279d278a5a9"
