"""Render a comparison as text, HTML, CSV, Markdown or LaTeX. Files hold no absolute path."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from scenewright.core.errors import InputError
from scenewright.report.comparison import Comparison, format_param_value, get_side_label
from scenewright.report.comparison_tables import ScoreCell, Table, build_tables, describe_notation
from scenewright.report.plain_text import align_columns
from scenewright.report.rendering import redact_paths, render_template
from scenewright.storage.spreadsheets import Cell, write_spreadsheet

SUFFIXES = (".html", ".csv", ".md", ".tex")
# In characters. LaTeX's is the text width of a one-column paper, at \small.
HTML_WIDTH, MARKDOWN_WIDTH, LATEX_WIDTH = 120, 120, 78
CSV_COLUMNS = ("group", "metric", "value", "low", "high", "spread", "seeds", "samples", "judge")
MARKDOWN_SYNTAX = re.compile(r"[][\\`*_<>|&~$#@:]")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After `\\`, these would start its argument. Two hyphens would form a dash.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"-": "-{}", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    # The default font encoding has other glyphs at these positions.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "'": r"\textquotesingle{}"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "×": r"$\times$", "±": r"$\pm$"}
    | {"†": r"$\dagger$", "…": r"\ldots{}"}
)


def check_comparison_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"Can't write a comparison to {path.name}. End --out in .html, .csv, .md or .tex."
        )


def write_comparison(path: Path, comparison: Comparison) -> None:
    """Write the format that the suffix of `path` names."""
    if (suffix := path.suffix.lower()) == ".csv":
        write_spreadsheet(path, _make_csv_rows(comparison))
    else:
        render = {".html": render_html, ".md": render_markdown, ".tex": render_latex}[suffix]
        path.write_text(render(comparison), "utf-8")


def render_text(comparison: Comparison, width: int) -> str:
    """For a terminal of `width` columns. A side's second line holds its intervals."""
    names = [f"{get_side_label(index)}: {name}" for index, name in enumerate(comparison.names)]
    if len(names) > 1 and not comparison.params:
        names.append("No param differs.")
    blocks, tables = ["\n".join(names)], build_tables(comparison, width, intervals=True)
    for table in tables if comparison.params or comparison.displayed_rows else ():
        lines = [[column.header for column in table.columns]]
        for row in table.rows:
            lines.append([_to_line(f"{cell} *" if _is_best(cell) else cell) for cell in row])
            lines.append([cell.interval if isinstance(cell, ScoreCell) else "" for cell in row])
        lines.append([column.verdict for column in table.columns])
        blocks.append(f"{table.title}\n{align_columns([line for line in lines if any(line)])}")
    notes = _describe_hidden_scores(comparison)
    if comparison.displayed_rows:
        legend = "* marks the best value. Below each value is its 95% interval."
        notes = [*describe_notation(comparison.displayed_rows), legend, *notes]
    return "\n\n".join([*blocks, "\n".join(notes)])


def render_html(comparison: Comparison) -> str:
    return render_template(
        ["comparison.html"],
        {},
        names={get_side_label(i): name for i, name in enumerate(redact_paths(comparison.names))},
        has_differing_params=bool(comparison.params),
        tables=build_tables(comparison, HTML_WIDTH, intervals=True),
        notes=_describe_hidden_scores(comparison),
        prompt_images=comparison.prompt_images,
    )


def render_markdown(comparison: Comparison) -> str:
    blocks = []
    for table in build_tables(comparison, MARKDOWN_WIDTH):
        rows = [
            [_format_markdown(column.header) for column in table.columns],
            ["---"] * len(table.labels) + ["---:"] * len(table.scores),
            *(list(map(_format_markdown, row)) for row in table.rows),
        ]
        blocks.append(_format_markdown(_get_caption(table)))
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks) + "\n"


def render_latex(comparison: Comparison) -> str:
    """`table` environments, for `\\input` in a document that loads booktabs."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in build_tables(comparison, LATEX_WIDTH):
        lines += [
            "",
            r"\begin{table}[htbp]",
            r"  \centering\small\setlength{\belowcaptionskip}{6pt}",
            rf"  \caption{{{_format_latex(_get_caption(table))}}}",
            rf"  \begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.scores)}}}",
            r"    \toprule",
            _format_latex_row(column.header for column in table.columns),
            r"    \midrule",
            *map(_format_latex_row, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _describe_hidden_scores(comparison: Comparison) -> list[str]:
    count = len(comparison.rows) - len(comparison.displayed_rows)
    return [f"Scores that are equal on every side: {count}. --score '*' shows them."] * (count > 0)


def _get_caption(table: Table) -> str:
    has_best = any(_is_best(cell) for row in table.rows for cell in row)
    return " ".join([f"{table.title}.", *table.notes, *["The best value is bold."] * has_best])


def _is_best(cell: str | ScoreCell) -> bool:
    return isinstance(cell, ScoreCell) and cell.is_best


def _to_line(cell: str | ScoreCell) -> str:
    """Replace line breaks and control characters, which would end a row."""
    return "".join(character if character.isprintable() else " " for character in str(cell))


def _format_markdown(cell: str | ScoreCell) -> str:
    text = MARKDOWN_SYNTAX.sub(r"\\\g<0>", _to_line(cell))
    return f"**{text}**" if _is_best(cell) else text


def _format_latex(cell: str | ScoreCell) -> str:
    if isinstance(cell, str):
        return re.sub(r"-\{\}(?!-)", "-", _to_line(cell).translate(LATEX_ESCAPES))
    if not cell.value:
        return "--"
    value = rf"\mathbf{{{cell.value}}}" if cell.is_best else cell.value
    return rf"${value} \pm {cell.spread}$" if cell.spread else f"${value}$"


def _format_latex_row(cells: Iterable[str | ScoreCell]) -> str:
    return rf"    {' & '.join(map(_format_latex, cells))} \\"


def _make_csv_rows(comparison: Comparison) -> Iterator[list[Cell]]:
    """Tidy data: a row for each side and unscaled score, with the params that differ."""
    params = redact_paths(comparison.params)
    yield ["side", "name", *params, *CSV_COLUMNS, "best", "verdict"]
    for index, name in enumerate(redact_paths(comparison.names)):
        values = [side_values[index] for side_values in params.values()]
        labels = [v if type(v) in (int, float) else format_param_value(v) for v in values]
        for row in comparison.rows:
            if pooled := row.scores[index]:
                score = pooled.score
                yield [
                    *(get_side_label(index), name, *labels, row.group, row.metric),
                    *(score.value, score.low, score.high, pooled.standard_deviation),
                    *(pooled.seed_count, score.samples, redact_paths(score.judge)),
                    *(int(index in row.best_indices), row.verdict),
                ]
