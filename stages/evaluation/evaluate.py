"""Merge the scores of all branches into metrics.json."""

from scenewright.core.context import StageContext
from scenewright.data.summary import read_summary
from scenewright.evaluation.generated_data import mark_generated_data
from scenewright.evaluation.metrics import clip_interval
from scenewright.evaluation.scores import Scores, read_scores, write_scores


def run(context: StageContext) -> None:
    merged: Scores = {}
    for path in sorted(context.get_input_path("scores").glob("**/*.json"), reverse=True):
        for group, scores in read_scores(path).items():
            clipped = {metric: clip_interval(score, metric) for metric, score in scores.items()}
            merged.setdefault(group, {}).update(clipped)
    marked = mark_generated_data(merged, read_summary(context.get_input_path("dataset")))
    write_scores(context.get_output_path("metrics.json"), marked)
