"""Recipes as embeddings of the frozen text encoder: one per title, ingredient and step."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.core.batching import Indices, iterate_batches
from scenewright.core.config import TextConfig
from scenewright.core.device import move_to_device
from scenewright.nn.text_encoder import CaptionEmbeddings, encode_captions, load_text_encoder
from scenewright.storage.records import read_table, write_table
from scenewright.storage.tensors import pad_to_length
from scenewright.structures.text import Recipe

CPU_BATCH_SIZE = 16
PADDING_INDEX = -1
Line = TypeVar("Line", str, int)
LineIndices = dict[str, list[list[int]]]  # For each section, each recipe's line indices.


class EncodedLines(NamedTuple):
    """`embeddings` (B, T, D), and `valid_mask` (B, T), which is false on the trailing padding.

    `batch_sizes` is `valid_mask.sum(0)` on the host, as in a PackedSequence. It is optional.
    """

    embeddings: Tensor
    valid_mask: Tensor
    batch_sizes: Sequence[int] | None = None


class EncodedRecipes(NamedTuple):
    """The three sections of a batch of recipes. A recipe has at most one `title` line."""

    title: EncodedLines
    ingredients: EncodedLines
    steps: EncodedLines


class PackedRecipes(NamedTuple):
    """`EncodedRecipes` without padded embeddings, for the transfer to a device.

    Each section is (B, T), and holds indices into `line_embeddings` (lines, D) or PADDING_INDEX.
    """

    line_embeddings: Tensor
    title: Tensor
    ingredients: Tensor
    steps: Tensor
    step_batch_sizes: Sequence[int] | None = None

    @classmethod
    def from_indices(cls, line_indices: LineIndices, line_embeddings: Tensor) -> Self:
        title, ingredients, steps = (
            _pad_line_indices(line_indices[name]) for name in EncodedRecipes._fields
        )
        step_batch_sizes = (steps != PADDING_INDEX).sum(0).tolist()
        return cls(line_embeddings, title, ingredients, steps, step_batch_sizes)

    def unpack(self) -> EncodedRecipes:
        """Gather each section's embeddings, in fp32."""
        return EncodedRecipes(
            self._gather_lines(self.title),
            self._gather_lines(self.ingredients),
            self._gather_lines(self.steps)._replace(batch_sizes=self.step_batch_sizes),
        )

    def pad_lines(self, ingredient_count: int, step_count: int) -> Self:
        """Pad to shapes that depend only on the batch size and on these counts."""
        max_line_count = len(self.title) * (1 + ingredient_count + step_count)
        return type(self)(
            pad_to_length(self.line_embeddings, max_line_count, dim=0),
            self.title,
            pad_to_length(self.ingredients, ingredient_count, PADDING_INDEX),
            pad_to_length(self.steps, step_count, PADDING_INDEX),
        )

    def _gather_lines(self, indices: Tensor) -> EncodedLines:
        valid_mask = indices != PADDING_INDEX
        embeddings = F.embedding(indices.clamp(min=0), self.line_embeddings).float()
        return EncodedLines(embeddings.mul_(valid_mask[..., None]), valid_mask)


def _pad_line_indices(section: list[list[int]]) -> Tensor:
    length = max(1, *map(len, section))
    return torch.tensor([lines + [PADDING_INDEX] * (length - len(lines)) for lines in section])


def _split_sections(recipes: Sequence[Recipe]) -> dict[str, list[Sequence[str]]]:
    return {
        "title": [[recipe.title] if recipe.title else [] for recipe in recipes],
        "ingredients": [recipe.ingredients for recipe in recipes],
        "steps": [recipe.steps for recipe in recipes],
    }


def _deduplicate_lines(
    sections: Mapping[str, Sequence[Sequence[Line]]],
) -> tuple[list[Line], LineIndices]:
    """The distinct lines of `sections`, and each recipe's indices into them."""
    line_to_index: dict[Line, int] = {}
    line_indices = {
        name: [
            [line_to_index.setdefault(line, len(line_to_index)) for line in lines]
            for lines in section
        ]
        for name, section in sections.items()
    }
    return list(line_to_index), line_indices


def encode_recipes(
    recipes: Sequence[Recipe], text_model: str, batch_size: int = CPU_BATCH_SIZE
) -> EncodedRecipes:
    """The text encoder processes `batch_size` lines at a time."""
    lines, line_indices = _deduplicate_lines(_split_sections(recipes))
    order = np.argsort([len(line) for line in lines], kind="stable")  # Minimizes padding.
    batches = (
        [lines[index] for index in indices] for indices in iterate_batches(order, batch_size)
    )
    embeddings = torch.cat([load_text_encoder(text_model)(batch).sentence for batch in batches])
    packed = PackedRecipes.from_indices(line_indices, embeddings[np.argsort(order).tolist()])
    return move_to_device(packed, embeddings.device).unpack()


def write_recipe_embeddings(directory: Path, recipes: Sequence[Recipe], text_model: str) -> None:
    lines, line_indices = _deduplicate_lines(_split_sections(recipes))
    encode_captions(directory / "lines", lines, TextConfig(model=text_model, keep_words=False))
    schema = pa.schema(dict.fromkeys(line_indices, pa.list_(pa.int64())))
    write_table(directory / "recipes.parquet", line_indices, schema)


class RecipeEmbeddings:
    """The output of `write_recipe_embeddings`, indexed by recipe."""

    def __init__(self, directory: Path) -> None:
        self._line_indices = read_table(directory / "recipes.parquet").combine_chunks()
        self._line_embeddings = CaptionEmbeddings(directory / "lines")
        self.embedding_dim = self._line_embeddings.embedding_dim
        self.max_ingredient_count, self.max_step_count = (
            pc.max(pc.list_value_length(self._line_indices[name])).as_py()
            for name in ("ingredients", "steps")
        )

    def __getitem__(self, recipe_indices: Indices) -> PackedRecipes:
        stored_indices: LineIndices = self._line_indices.take(recipe_indices).to_pydict()
        distinct_indices, line_indices = _deduplicate_lines(stored_indices)
        embeddings = self._line_embeddings[np.array(distinct_indices)].sentence
        return PackedRecipes.from_indices(line_indices, embeddings)
