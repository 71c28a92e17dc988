import json
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from random import Random

import msgspec
import numpy as np
import pytest
from PIL import Image

from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.data.config import DATASET_FORMATS, DatasetConfig, get_reader_module
from scenewright.data.datasets import dishes_demo, recipe1m
from scenewright.data.datasets.cropping import compute_square_crop
from scenewright.data.datasets.objects_demo import COLORS, PARTS, render_bird, sample_bird
from scenewright.data.recipes.ingredients import extract_ingredient_name, truncate_recipe
from scenewright.data.recipes.reading import read_recipes
from scenewright.data.recipes.table import read_recipe_table
from scenewright.data.split import Split, read_class_indices
from scenewright.flows import params, scaffold
from scenewright.stages.data_preparation import dataset

BIRDS = ("1.Jay/a", "1.Jay/b", "2.Tit/c", "3.Owl/d")
PYTHON_2_PICKLE = b"(lp0\nS'1.Jay/a'\np1\naS'1.Jay/b'\np2\naS'2.Tit/c'\np3\naS'caf\\xe9'\np4\na."


def make_params(name, val="val", demo=(30, 10), size=32, train="train"):
    path = None if name.endswith("demo") else "source"
    config = {"name": name, "path": path, "annotations": None, "download": False}
    config |= {"train": train, "val": val}
    return config | {"size": size, "mask_size": 16, "originals": [], "demo_scenes": demo}


def prepare_dataset(root, *args, **kwargs):
    config = make_params(*args, **kwargs)
    shutil.rmtree(root / "data", ignore_errors=True)
    outputs = ("data/dataset",)
    dataset.run(
        StageContext("dataset", root, {"dataset": config}, (), outputs, root, root / "scratch", 1)
    )
    return Split(root / "data/dataset", "train"), Split(root / "data/dataset", "val")


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_image(path, red_xyxy=(40, 0, 120, 80)):
    """Write a blue 160 x 80 image with a red region, by default the centered square."""
    image = Image.new("RGB", (160, 80), "blue")
    image.paste("red", red_xyxy)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "PNG")


def compute_red_masks(split):
    return split.images[np.arange(len(split.images))][..., 0] > 127


@pytest.fixture
def cub(tmp_path):
    archive = tmp_path / "source/CUB_200_2011"
    for name in BIRDS:
        write_image(archive / f"images/{name}.jpg", (120, 30, 160, 50))
        write_file(tmp_path / f"source/text/{name}.txt", "a\ufffd\ufffdred bird\r\n\n.\nit sings")
    write_file(archive / "images.txt", "".join(f"{n} {b}.jpg\n" for n, b in enumerate(BIRDS, 1)))
    write_file(
        archive / "bounding_boxes.txt", "".join(f"{n} 120 30 55.0 20\n" for n in range(1, 5))
    )
    write_file(archive / "train_test_split.txt", "1 1\n2 0\n3 1\n4 0\n")
    write_file(tmp_path / "source/trainvalclasses.txt", "1.Jay\n3.Owl\n")
    write_file(tmp_path / "source/testclasses.txt", "2.Tit\n")
    return tmp_path / "source"


def test_an_unknown_format_raises_an_error_that_lists_the_formats():
    with pytest.raises(msgspec.ValidationError, match=r"one of coco, cub, .*not 'kitti'"):
        msgspec.convert(make_params("kitti"), DatasetConfig)


def test_the_dataset_stage_imports_no_reader_and_no_reader_imports_torch():
    modules = [get_reader_module(name) for name in DATASET_FORMATS]
    script = (
        "import sys, scenewright.stages.data_preparation.dataset; "
        f"assert not sys.modules.keys() & {modules}; "
        f"import {', '.join(modules)}; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_cub_crop_is_centered_on_the_box_and_transforms_it(tmp_path, cub):
    train, _ = prepare_dataset(tmp_path, "cub", "test", size=64)
    assert train.get_captions(0) == ["a red bird", "it sings"]
    assert train.summary.categories == ("bird",)
    assert train.xywh[0] == pytest.approx([1 / 3, 1 / 3, 2 / 3, 1 / 3])
    assert Image.fromarray(compute_red_masks(train)[0]).getbbox() == (21, 21, 64, 43)


def test_a_cub_caption_in_another_encoding_is_reported_and_skipped(tmp_path, cub):
    write_file(cub / "text/1.Jay/a.txt", "a птица".encode("cp1251"))
    train, _ = prepare_dataset(tmp_path, "cub", "test")
    assert train.summary.problems == {"caption that isn't UTF-8 text": ["train/1.Jay/a"]}


def test_a_crop_shrinks_to_fit_the_image():
    assert compute_square_crop(Image.new("RGB", (160, 80)), (0, 0, 70, 20), 1.5) == (0, 0, 80, 80)


def test_cubs_official_split_is_used_only_if_both_splits_name_it(tmp_path, cub):
    (cub / "testclasses.txt").unlink()
    with pytest.raises(InputError, match=r"no split by species.*dataset\.train=official_train"):
        prepare_dataset(tmp_path, "cub", "test")
    with pytest.raises(InputError, match="Set both"):
        prepare_dataset(tmp_path, "cub", "official_test")
    train, val = prepare_dataset(tmp_path, "cub", "official_test", train="official_train")
    assert (train.ids, val.ids) == (["1.Jay/a", "2.Tit/c"], ["1.Jay/b", "3.Owl/d"])


def test_cub_lists_that_share_a_species_are_rejected(tmp_path, cub):
    write_file(cub / "train/filenames.pickle", pickle.dumps(["1.Jay/a", "2.Tit/c"]))
    write_file(cub / "test/filenames.pickle", pickle.dumps(["1.Jay/b", "3.Owl/d"]))
    with pytest.raises(InputError, match=r"share 1 species, such as 1\.Jay"):
        prepare_dataset(tmp_path, "cub", "test")


def test_cub_is_split_by_pickles_else_species_lists(tmp_path, cub):
    (cub / "text").rename(cub / "text_c10")
    assert prepare_dataset(tmp_path, "cub", "test")[1].ids == ["2.Tit/c"]
    write_file(cub / "train/filenames.pickle", PYTHON_2_PICKLE)
    write_file(cub / "test/filenames.pickle", pickle.dumps(["3.Owl/d"]))
    train, val = prepare_dataset(tmp_path, "cub", "test")
    assert (*train.ids, *val.ids) == BIRDS
    assert read_class_indices(train).tolist() == [0, 0, 1]
    assert train.summary.problems == {"photo that images.txt lacks": ["train/café"]}


def test_a_pickle_that_references_a_function_is_rejected_without_execution(tmp_path, cub):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_file(cub / "train/filenames.pickle", pickle.dumps([DirectoryCreator()]))
    with pytest.raises(InputError, match="could run code"):
        prepare_dataset(tmp_path, "cub", "test")
    assert not (tmp_path / "made").exists()


def test_invalid_cub_records_are_reported_and_skipped(tmp_path, cub):
    write_file(cub / "CUB_200_2011/images/1.Jay/a.jpg", "not a photo")
    (cub / "text/1.Jay/b.txt").unlink()
    write_file(
        cub / "CUB_200_2011/bounding_boxes.txt", "1 0 0 9 9\n2 0 0 9 9\n3 nan 0 9 9\n4 0 0 9 9"
    )
    train, val = prepare_dataset(tmp_path, "cub", "official_test", train="official_train")
    assert (train.ids, val.ids, len(train.labels)) == (["2.Tit/c"], ["3.Owl/d"], 0)
    assert train.summary.problems == {
        "unreadable photo": ["train/1.Jay/a"],
        "missing or empty box": ["train/2.Tit/c"],
        "image without a caption": ["val/1.Jay/b"],
    }


@pytest.mark.parametrize(
    "files",
    [
        {"train/a.txt": "\ufeffa café, lit\r\n", "validation/b.JPG.txt": "a dog"},
        {
            "train/metadata.jsonl": '{"file_name": "./a.png", "text": "a café, lit"}\n\n',
            "validation/metadata.jsonl": '{"file_name": "b.JPG", "caption": ["a dog"]}',
        },
        {"metadata.csv": 'file_name,text\ntrain\\a.png,"a café, lit"\nvalidation/b.JPG,a dog\n'},
        {"metadata.csv": "Photos\nCaption;Image\na café, lit;train/a.png\na dog;validation/b.JPG"},
    ],
)
def test_sidecar_and_metadata_files_yield_the_same_captions(tmp_path, files):
    for name in ("train/a.png", "validation/b.JPG", "train/._a.png"):
        write_image(tmp_path / "source" / name)
    for name, content in files.items():
        write_file(tmp_path / "source" / name, content)
    train, val = prepare_dataset(tmp_path, "folder")
    assert (train.captions, val.captions) == (["a café, lit"], ["a dog"])
    assert compute_red_masks(train).all()
    assert not train.summary.problems


def test_hash_split_is_stable_when_images_are_added(tmp_path):
    val_ids = []
    for count in (60, 100):
        for number in range(count):
            write_image(tmp_path / f"source/{number}.png")
            write_file(tmp_path / f"source/{number}.txt", "a square")
        train, val = prepare_dataset(tmp_path, "folder")
        assert len({*train.ids, *val.ids}) == len(train.ids) + len(val.ids) == count
        val_ids.append({name for name in val.ids if int(name[:-4]) < 60})
    assert val_ids[0] == val_ids[1]
    assert 4 <= len(val.ids) <= 20
    assert len(set(read_class_indices(train))) == len(train.ids)


def test_invalid_folder_records_are_reported_and_skipped(tmp_path):
    for name in ("train/a", "train/bare", "train/old", "test/b"):
        write_image(tmp_path / f"source/{name}.png")
    write_image(tmp_path / "outside.png")
    write_file(tmp_path / "source/train/old.txt", "café".encode("cp1252"))
    write_file(tmp_path / "source/train/broken.png", "?")
    names = ("train/a.png", "train/broken.png", "../outside.png", "test/b.png")
    lines = [json.dumps({"file_name": name, "text": "a square"}) for name in names]
    write_file(tmp_path / "source/metadata.jsonl", "\n".join([*lines, '{"file_name": ']))
    train, val = prepare_dataset(tmp_path, "folder")
    assert (train.ids, val.ids) == (["train/a.png"], ["test/b.png"])
    assert {category: len(locations) for category, locations in train.summary.problems.items()} == {
        "line without a file_name and a text": 1,
        "missing photo": 1,
        "image without a caption": 1,
        "caption that isn't UTF-8 text": 1,
        "unreadable photo": 1,
    }


def write_recipe1m(root, image_names, image_directory="images", **changes):
    """`image_names` is keyed by recipe id, and an id ends in its partition."""
    entries = []
    for key, names in image_names.items():
        partition = key.partition("-")[2]
        entry = {"id": key, "title": key.title(), "partition": partition}
        lines = {"ingredients": [{"text": "1 egg"}], "instructions": [{"text": f"Boil {key}."}]}
        entries.append(entry | lines | changes.get(key[0], {}))
        for name in set(names) - {"lost.jpg"}:
            write_image(root.joinpath(image_directory, partition, *name[:4], name))
    write_file(root / "layer1.json", "\ufeff" + json.dumps(entries))
    layer2 = [
        {"id": k, "images": [{"id": n} for n in names]} for k, names in image_names.items() if names
    ]
    write_file(root / "layer2.json", json.dumps(layer2))


@pytest.mark.parametrize("image_directory", ["images", "."])
def test_recipe1m_uses_all_images_for_training_and_the_first_for_validation(
    tmp_path, image_directory
):
    image_names = {
        "a-train": ["aaa1.jpg", "aaa2.jpg"],
        "b-train": [],
        "c-train": ["ccc1.jpg"],
        "d-val": ["lost.jpg", "ddd1.jpg", "ddd2.jpg"],
        "e-test": ["eee1.jpg"],
        "f-train": ["fff1.jpg"],
        "g-trian": ["ggg1.jpg"],
    }
    overrides = {"c": {"partition": "Train "}, "f": {"instructions": [{"text": "Go."}] * 101}}
    write_recipe1m(tmp_path / "source", image_names, image_directory, **overrides)
    train, val = prepare_dataset(tmp_path, "recipe1m")
    assert (train.captions, val.ids) == (["A-Train", "A-Train", "C-Train"], ["d-val"])
    steps = [recipe.steps for recipe in read_recipe_table(train.directory / "recipes.parquet")]
    assert steps == [("Boil a-train.",), ("Boil a-train.",), ("Boil c-train.",)]
    assert read_class_indices(train).tolist() == [0, 0, 1]
    assert compute_red_masks(train).all()
    assert train.summary.problems == {
        "recipe that has more than 100 steps": ["train/f-train"],
        "recipe of an unknown partition": ["train/g-trian"],
        "missing photo": ["val/d-val/lost.jpg"],
    }


def test_layer1_is_streamed_and_a_truncated_file_is_rejected(tmp_path):
    image_names = {"a-train": ["aaa1.jpg"], "b-val": ["bbb1.jpg"]}
    image_names |= {f"x{number}-train": [] for number in range(2000)}
    write_recipe1m(tmp_path, image_names, x={"title": "long " * 1000})
    layer = (tmp_path / "layer1.json").read_bytes()
    config = DatasetConfig(**make_params("recipe1m", size=16))
    tracemalloc.start()
    readers = recipe1m.open_splits(tmp_path, config, tmp_path / "scratch")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(layer) / 10
    assert [len(list(reader)) for reader in readers] == [1, 1]
    write_file(tmp_path / "layer1.json", layer[:-9])
    with pytest.raises(InputError, match="after 2001 entries"):
        recipe1m.open_splits(tmp_path, config, tmp_path / "scratch")


def test_demo_birds_match_their_masks_and_captions_and_validation_has_new_species(tmp_path):
    train, val = prepare_dataset(tmp_path, "objects-demo", "test", (200, 30), size=64)
    assert not {n.split("/")[0] for n in train.ids} & {n.split("/")[0] for n in val.ids}
    for scene, pixels in enumerate(val.images[np.arange(30)]):
        plan = sample_bird(Random(f"test {scene}"), training=False)
        for part in PARTS:
            inside = render_bird(plan)[1][part].reshape(64, 2, 64, 2).all((1, 3))
            assert inside.sum() > 100
            near = np.abs(pixels[inside] - np.array(COLORS[plan.colors[part]])).max(1) < 40
            assert near.mean() > 0.97
        for caption in val.get_captions(scene):
            words = set(caption.replace(",", "").split())
            assert (
                words & COLORS.keys() == {plan.colors[part] for part in words & {*PARTS}} != set()
            )


def test_demo_dishes_show_ingredients_actions_and_order_but_no_seasoning():
    def render_bytes(extras, *actions):
        return dishes_demo.render_dish(
            dishes_demo.derive_dish(dishes_demo.RecipePlan("egg", extras, actions))
        ).tobytes()

    plain = render_bytes((), "boil")
    assert render_bytes(dishes_demo.SEASONINGS, "salt", "boil", "sugar") == plain
    others = [render_bytes((), action) for action in ("fry", "steam", "slice")]
    others += [
        render_bytes((), "boil", "slice"),
        *(render_bytes((name,), "boil") for name in dishes_demo.SIDE_DISHES),
    ]
    for name in dishes_demo.TOPPINGS:
        others += [render_bytes((name,), name, "boil"), render_bytes((name,), "boil", name)]
        assert render_bytes((name,), "boil") == others[-1]
    assert len({plain, *others}) == len(others) + 1


def test_a_truncated_demo_recipe_equals_the_recipe_of_the_truncated_plan():
    random = Random(0)
    for number in range(300):
        plan = dishes_demo.sample_plan(random)
        recipe = dishes_demo.build_recipe(plan, str(number))
        assert list(map(extract_ingredient_name, recipe.ingredients)) == [plan.base, *plan.extras]
        step_count = random.randint(1, len(plan.actions))
        extras = tuple(name for name in plan.extras if name not in plan.actions[step_count:])
        truncated_plan = dishes_demo.RecipePlan(plan.base, extras, plan.actions[:step_count])
        assert truncate_recipe(recipe, step_count) == dishes_demo.build_recipe(
            truncated_plan, str(number)
        )


def test_the_demos_validation_recipes_are_unseen(tmp_path):
    def to_canonical_form(recipe):
        verbs = ("fry", "boil", "steam", "slice", "cut")
        steps = tuple(next((v for v in verbs if v in s.lower()), s) for s in recipe.steps)
        return frozenset(map(extract_ingredient_name, recipe.ingredients)), steps

    splits = prepare_dataset(tmp_path, "dishes-demo", demo=(500, 150))
    train, val = (
        {*map(to_canonical_form, read_recipe_table(s.directory / "recipes.parquet"))}
        for s in splits
    )
    assert len(val) > 100
    assert not train & val


def create_workspace(tmp_path, preset, data):
    return scaffold.create(tmp_path / "new", preset, data, {}), params.load(tmp_path / "new")


def test_init_distinguishes_the_folder_format_from_cub(tmp_path, cub):
    result, settings = create_workspace(tmp_path, "cub", cub)
    assert (result.notes, settings.dataset.name) == ([], "cub")
    assert not (tmp_path / "new/data/recipes").exists()
    shutil.rmtree(tmp_path / "new")
    for name in ("images", "a", "b"):
        write_image(tmp_path / f"plain/{name}.jpg")
        write_file(tmp_path / f"plain/{name}.txt", "a square")
    result, settings = create_workspace(tmp_path, "cub", tmp_path / "plain")
    assert (settings.dataset.name, settings.dataset.val) == ("folder", "val")
    assert result.description[0] == "Format: captioned images"


@pytest.mark.parametrize(
    ("name", "directory", "message"),
    [
        ("cub", "nowhere", "doesn't exist"),
        ("cub", "source/CUB_200_2011", "captions lie outside"),
        ("cub", "source/CUB_200_2011/images", "no image with a caption"),
        ("recipe1m", "source", "needs recipes, and cub data has none"),
        ("objects-demo", "source", "use --preset cub-small"),
    ],
)
def test_init_rejects_an_invalid_directory_and_writes_nothing(
    tmp_path, cub, name, directory, message
):
    with pytest.raises(InputError, match=message):
        create_workspace(tmp_path, name, tmp_path / directory)
    assert not (tmp_path / "new").exists()


def test_a_recipe_workspace_starts_with_recipes_and_no_prompts(tmp_path):
    create_workspace(tmp_path, "dishes-demo", None)
    assert len(read_recipes(tmp_path / "new/data/recipes")) == 4
    assert not (tmp_path / "new/data/prompts/examples.txt").read_text()
