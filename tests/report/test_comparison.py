"""The intervals, verdicts and files of `compare`, from given scores."""

import csv
import re
import shutil
import subprocess
from html import escape
from math import inf

import pytest
from markdown_it import MarkdownIt

from scenewright.core.errors import InputError
from scenewright.evaluation.scores import Score
from scenewright.report.comparison import Side, compare_sides, convert_to_builtins, get_side_label
from scenewright.report.comparison_files import (
    SUFFIXES,
    render_html,
    render_latex,
    render_markdown,
    render_text,
    write_comparison,
)
from scenewright.report.results import RunResults

MARKUP_TEXTS = [
    "R&D_50% #1 $x^2$ ~{a}",
    "[1] *a* <b>x</b> | a--b \\input{x}",
    "größer `a` \"b\" 'c'",
]


def make_side(metric, values, sample_count=16, judge="", params=(), name="side"):
    """One run for each value, with an interval of ± 0.1."""
    scores = [Score(value, sample_count, judge, value - 0.1, value + 0.1) for value in values]
    runs = [
        RunResults("run", {"seed": seed, **dict(params)}, {"predicted": {metric: score}}, {})
        for seed, score in enumerate(scores)
    ]
    return Side(name, runs)


def compare_texts(texts):
    return compare_sides(
        [
            make_side("kid", [-0.01 * index, 0.01], params={"custom.my_note": text})
            for index, text in enumerate(texts)
        ]
    )


@pytest.mark.parametrize(
    ("metric", "values", "expected"),
    [
        ("object_accuracy", [0.2, 0.5], (0, 1)),
        ("object_accuracy", [0.05], (0, 0.15)),
        ("recipe_recall_10", [0.2, 0.5], (0, 1)),
        ("meteor_nltk", [0.2, 0.5], (0, 1)),
        ("classed_as_kid", [0.2, 0.5], (0, 1)),
        ("mp", [0.2, 0.5], (-1, 1)),
        ("cider", [1, 9], (0, 10)),
        ("second_is", [1.2, 1.5], (1, 3.256)),
        ("photo_median_rank", [1.2, 1.5], (1, 3.256)),
        ("second_fid", [0.2, 0.5], (0, 2.256)),
        ("kid", [0.2, 0.5], (-1.556, 2.256)),
        ("custom_metric", [0.2, 0.5], (-1.556, 2.256)),
    ],
)
def test_interval_is_clipped_to_metric_range(metric, values, expected):
    side = make_side(metric, values)
    (row,) = compare_sides([side, side]).rows
    assert (row.scores[0].score.low, row.scores[0].score.high) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("metric", "max_ranked_count"),
    [
        ("is", 100),
        ("second_is", 100),
        ("fid", 100),
        ("second_fid", 100),
        ("cider", 100),
        ("commonest_opening", 100),
        ("matched_size_distance", 105),
        ("nearest_distance", inf),
        ("second_kid", inf),
        ("object_accuracy", inf),
    ],
)
def test_count_dependent_metric_is_not_ranked_across_sample_counts(metric, max_ranked_count):
    low, high = (2, 3) if metric.endswith("is") else (0.2, 0.8)
    for count in 100, 105, 400:
        sides = make_side(metric, [low], 100), make_side(metric, [high], count)
        (row,) = compare_sides(sides).rows
        assert row.verdict == ("B is higher" if count <= max_ranked_count else "judged differently")


@pytest.mark.parametrize("name", ["out.html", "out.csv", "out.md", "out.tex"])
def test_file_holds_no_absolute_path(tmp_path, name):
    params = {"dataset.path": "/home/ana/my photos", "styles.story": ["/home/ana/book.txt"]}
    judge, side_name = "/home/ana/inception at 299 px", "/home/ana/w0,/home/ana/w1"
    first = make_side("kid", [0.5], judge=judge, params=params, name=side_name)
    write_comparison(tmp_path / name, compare_sides([first, first, make_side("kid", [0.5])]))
    text = (tmp_path / name).read_text("utf-8").replace(r"\ldots{}", "…")
    assert "/home" not in text
    for expected in "…/my photos", "…/book.txt", "…/w0,…/w1":
        assert expected in text
    assert ("…/inception at 299 px" in text) == (name in ("out.html", "out.csv"))


def test_csv_keeps_numbers_and_escapes_formulas(tmp_path):
    params = {"custom.a": " +1", "custom.b": -1}
    first = make_side("kid", [-0.25], judge="@judge", params=params, name='=SUM(1,"2")')
    second = make_side("kid", [0.5], judge="@judge", name="größer")
    write_comparison(tmp_path / "out.csv", compare_sides([first, second]))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    columns = "side", "name", "custom.a", "custom.b", "group", "metric", "value", "best"
    assert [tuple(map(row.get, columns)) for row in rows] == [
        ("A", '\'=SUM(1,"2")', "' +1", -1, "predicted", "kid", -0.25, 1),
        ("B", "größer", "null", "null", "predicted", "kid", 0.5, 0),
    ]
    expected = {"low": -0.35, "samples": 16, "judge": "'@judge", "verdict": "B is higher"}
    assert expected.items() <= rows[0].items()


@pytest.mark.parametrize(
    ("metric", "values", "best", "verdict"),
    [
        ("kid", [0.5, 0.1, 0.9], ["b"], "B is lowest"),
        ("cider", [0.5, 0.1, 0.9], ["c"], "C is highest"),
        ("cider", [0.85, 0.1, 0.9], ["c"], ""),
        ("cider", [0.9, 0.1, 0.90001], ["a", "c"], ""),
        ("cider", [0.9, 0.9, 0.9], [], ""),
        ("undeclared", [0.5, 0.1, 0.9], [], "C is highest"),
    ],
)
def test_best_value_follows_the_direction_of_the_metric(metric, values, best, verdict):
    comparison = compare_sides([make_side(metric, [value]) for value in values])
    (row,) = convert_to_builtins(comparison)["scores"]
    assert (row["best"], row["verdict"]) == (best, verdict)
    assert [row[label]["score"]["value"] for label in "abc"] == values


def test_scores_of_different_evaluators_have_no_best_value():
    sides = make_side("kid", [0.1], judge="one"), make_side("kid", [0.9], judge="other")
    latex = render_latex(compare_sides(sides))
    assert "mathbf" not in latex
    assert r"$\dagger$ Not comparable" in latex


def test_equal_scores_are_displayed_only_on_request():
    sides = [make_side("kid", [value], params={"lr": value, "steps": 5}) for value in (0.1, 0.2)]
    for side in sides:
        side.runs[0].scores["real"] = {"cider": Score(0.777, 16)}
    text = render_text(compare_sides(sides), 100)
    assert "100.0 *" in text
    assert "equal on every side: 1" in text
    assert "0.777" not in text
    assert "steps" not in text
    selected = render_text(compare_sides(sides, ["real.*"]), 100)
    assert "0.777" in selected
    assert "KID" not in selected
    with pytest.raises(InputError, match="Did you mean 'cider'"):
        compare_sides(sides, ["cidr"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("side_count", "param_count"), [(1, 0), (2, 0), (3, 5), (28, 1)])
def test_every_format_holds_every_side(tmp_path, suffix, side_count, param_count):
    sides = [
        make_side("cider", [0.125 + i], params={f"key{n}": i for n in range(param_count)})
        for i in range(side_count)
    ]
    write_comparison(path := tmp_path / f"out{suffix}", compare_sides(sides))
    text = path.read_text("utf-8")
    assert all(f"{index}.125" in text for index in range(side_count))
    assert all(f"key{index}" in text for index in range(param_count))


def test_side_labels_continue_past_the_alphabet():
    assert list(map(get_side_label, (0, 25, 26, 27, 52))) == ["A", "Z", "AA", "AB", "BA"]


def test_markdown_and_html_keep_text_as_text():
    texts = [*MARKUP_TEXTS, "two\nlines", "![a](b) &amp; ~~c~~"]
    comparison = compare_texts(texts)
    page = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(render_markdown(comparison))
    )
    for text in texts:
        expected = escape(text.replace("\n", " "), quote=False).replace('"', "&quot;")
        assert f"<td>{expected}</td>" in page
    assert page.count("<strong>") == 1
    assert "<strong>-15.0 ± 35.4</strong>" in page
    assert "&lt;b&gt;x&lt;/b&gt;" in render_html(comparison)


def test_latex_has_rules_spread_and_the_best_value():
    lines = render_latex(compare_texts(["R&D_50%", "plain"])).splitlines()
    assert [line.strip() for line in lines[6:12]] == [
        r"\toprule",
        r"& custom.my\_note & KID $\times$ 1000 $\downarrow$ \\",
        r"\midrule",
        r"A & R\&D\_50\% & $5.0 \pm 7.1$ \\",
        r"B & plain & $\mathbf{0.0} \pm 14.1$ \\",
        r"\bottomrule",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_with_markup_in_param_values(tmp_path):
    write_comparison(tmp_path / "table.tex", compare_texts([*MARKUP_TEXTS, "two\n\nlines"]))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{table.tex}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False, timeout=120)
    assert result.returncode == 0, result.stdout
    assert not re.search(b"Overfull|Missing character", (tmp_path / "paper.log").read_bytes())
