"""Boxes are checked against where the rectangles that were drawn end up in the pixels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from PIL import Image

import sparkdata as sd
from sparkdata.cli.main import sparkdata as command
from sparkdata.sources.images.loading import EncodedImage
from tests.support.devices import KERNEL_DEVICES
from tests.support.pictures import encoded, turned, upright

SIZES = [(60, 90), (96, 64), (80, 80), (70, 120)]
LABEL = {"boxes": sd.Boxes("boxes", classes="classes")}
CHAINS = {
    "flips": [sd.HorizontalFlip(), sd.VerticalFlip(), sd.PadToBatch(32)],
    "padded crop": [sd.RandomCrop(40, padding=12), sd.HorizontalFlip()],
    "evaluation": [sd.Resize(50), sd.CenterCrop((31, 44))],
    "training": [sd.VerticalFlip(), sd.RandomResizedCrop((48, 56), scale=(0.2, 1))],
    "long": [sd.CenterCrop(50), sd.Resize(70), sd.RandomCrop(60, 20), sd.Resize(45)],
}


def scenes(count=16, save=lambda image, row: encoded(image)):
    """An object of class c is a rectangle in channel c. Row r has r % 4 of them."""
    rng, rows = np.random.default_rng(0), []
    for row in range(count):
        height, width = SIZES[row // 2 % 4]
        pixels, boxes = np.zeros((height, width, 3), np.uint8), []
        classes = rng.permutation(3)[: row % 4].tolist()
        for channel in classes:
            x, y = rng.integers(0, [width - 24, height - 24]).tolist()
            boxes.append([x, y, x + int(rng.integers(10, 25)), y + int(rng.integers(10, 25))])
            pixels[y : boxes[-1][3], x : boxes[-1][2], channel] = 255
        image, mask = (
            save(Image.fromarray(pixels), row),
            encoded(Image.fromarray(pixels[..., 0] // 255)),
        )
        rows.append({"image": image, "mask": mask, "boxes": boxes, "classes": classes, "id": row})
    return pa.Table.from_pylist(rows)


def exported(folder, table=None, label=LABEL, layout=None, **image):
    features = {"image": sd.Image("image", **image)}
    table = scenes() if table is None else table
    return sd.export(table, folder / "out", features=features, label=label, layout=layout)


def rows_of(jagged):
    return np.split(jagged.values, jagged.offsets[1:-1])


def count_on_rectangles(batches, within=1.0):
    """Each rectangle that can be seen has its box, and each box that is no sliver its rectangle."""
    count = 0
    for batch in batches:
        boxes, classes = batch.labels["boxes"], batch.labels["boxes_classes"]
        assert (boxes.dtype, boxes.shape[2], classes.dtype) == (np.float32, 4, np.int64)
        assert boxes.offsets.tolist() == classes.offsets.tolist()
        assert not batch.labels_mask
        images = batch.features["image"]
        for image, own, numbers in zip(images, rows_of(boxes), rows_of(classes), strict=True):
            assert (own[:, 2:] > own[:, :2]).all()
            assert (own >= 0).all()
            assert (own[:, 2:] <= image.shape[:0:-1]).all()
            for channel, plane in enumerate(image):
                (ys, xs), box = np.nonzero(plane > 127), own[numbers == channel]
                if len(ys) and (len(box) or min(np.ptp(xs), np.ptp(ys)) > 0):
                    seen = [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
                    np.testing.assert_allclose(box, seen, rtol=0, atol=within)
                    count += 1
                else:
                    assert (box[:, 2:] - box[:, :2]).min(initial=np.inf if len(box) else 0) < 1.5
    return count


@pytest.mark.parametrize("image", [{}, {"short_side": 56}, {"size": (64, 72)}], ids=str)
@pytest.mark.parametrize("chain", CHAINS)
def test_boxes_lie_on_their_rectangles(tmp_path, image, chain):
    loader = sd.DataLoader(exported(tmp_path, **image), 5, shuffle=True, augment=CHAINS[chain])
    for epoch in range(3):
        loader.set_epoch(epoch)
        assert count_on_rectangles(loader, 1.5 if image else 1) >= 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    "image",
    [{}, {"short_side": 56}, {"size": (64, 72)}, {"size": (70, 40), "resize": "crop"}],
    ids=str,
)
def test_boxes_turn_with_exif(tmp_path, kind, image):
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
    table = scenes(24, lambda picture, row: turned(picture, row // 3 + 1, kind, **options))
    loader = sd.DataLoader(exported(tmp_path, table, **image), 8, augment=sd.PadToBatch())
    assert count_on_rectangles(loader, 1.5) >= (20 if "resize" in image else 36)


def one_row(boxes, classes=None, image=None):
    image = image or encoded(Image.new("RGB", (40, 30)))
    classes = [0] * len(boxes or ()) if classes is None else classes
    kinds = pa.binary(), pa.list_(pa.list_(pa.float64())), pa.list_(pa.float64())
    columns = map(pa.array, ([image], [boxes], [classes]), kinds)
    return pa.table(list(columns), ["image", "boxes", "classes"])


def test_boxes_that_were_drawn_upright_are_not_turned(tmp_path):
    table = one_row([[1, 2, 20, 38]], image=turned(Image.new("RGB", (40, 30)), 6))
    with pytest.raises(sd.DataError, match=r'40 pixels wide and 30 high.*drawn_on="upright"'):
        exported(tmp_path, table)
    export = exported(tmp_path, table, sd.Boxes("boxes", drawn_on="upright"))
    assert export.examples[0]["boxes"].tolist() == [[1, 2, 20, 38]]


@pytest.mark.parametrize(
    ("form", "box"),
    [("xyxy", [10, 4, 40.3, 10]), ("xywh", [10, 4, 30, 6]), ("cxcywh", [25, 7, 30, 6])],
)
def test_every_format_loads_as_corners(tmp_path, form, box):
    label = sd.Boxes("boxes", format=form)
    export = sd.export(one_row([box]), tmp_path, features=sd.Image("image"), label=label)
    ((_, boxes),) = sd.DataLoader(export)
    assert boxes.values.tolist() == [[10, 4, 40, 10]]


@pytest.mark.parametrize(
    ("boxes", "classes", "words"),
    [
        ([[1, 1, 9, 9], [5, 5, 5, 9]], None, r"box 1: .*above 0, found \[5.0, 5.0, 5.0, 9.0\]"),
        ([[9, 1, 5, 9]], None, "above 0"),
        ([[50, 1, 60, 9]], None, r"inside its image.*from \(50, 1\) to \(60, 9\)"),
        ([[1, 1, 9, 31]], None, "inside its image"),
        ([[-1, 1, 9, 9]], None, "inside its image"),
        ([[40, 1, 40.4, 9]], None, "inside its image"),
        ([[1, 1, 1e300, 9]], None, "box 0"),
        ([[0.1, 0.2, 0.5, 0.9]], None, "in pixels.*Multiply"),
        ([[1, 1, 9]], None, "four numbers"),
        ([[1, 1, 9, float("nan")]], None, "four numbers"),
        ([None], None, "four numbers.*found null"),
        ([[1, 1, 9, 9]], [], 'expected 1 items as in "boxes", found 0'),
        (None, [1], "expected 0 items"),
        ([[1, 1, 9, 9]], [0.5], "box 0: .*0.5"),
        ([[1, 1, 9, 9]], [None], "box 0: .*null"),
    ],
)
def test_bad_rows(tmp_path, boxes, classes, words):
    good = one_row([[2, 3, 4, 5]], [7])
    table = pa.concat_tables(
        [one_row(None), one_row(boxes, classes), good, one_row([[1, 1, 9, 9]], image=b"no")]
    )
    with pytest.raises(sd.DataError, match=words):
        exported(tmp_path, table)
    export = sd.export(
        table, tmp_path / "out", features=sd.Image("image"), label=LABEL, on_bad_row="skip"
    )
    ((_, labels),) = sd.DataLoader(export)
    assert [row.tolist() for row in rows_of(labels["boxes"])] == [[], [[2, 3, 4, 5]]]
    assert labels["boxes_classes"].values.tolist() == [7]


@pytest.mark.parametrize("device", [None, *KERNEL_DEVICES])
def test_no_image_need_have_a_box(tmp_path, device):
    table = pa.table({"image": scenes(2)["image"], "boxes": [[], None], "classes": [[], None]})
    ((_, labels),) = sd.DataLoader(
        exported(tmp_path, table), augment=CHAINS["training"], device=device
    )
    assert labels["boxes"].values.shape == (0, 4)
    assert labels["boxes_classes"].to(None).offsets.tolist() == [0, 0, 0]


@pytest.mark.parametrize("device", KERNEL_DEVICES)
@pytest.mark.parametrize(("size", "layout"), [(None, None), (72, "dl4j"), (72, "compact")])
def test_every_device(tmp_path, device, size, layout):
    label = LABEL | {"mask": sd.Mask("mask", size=size)}
    export = exported(tmp_path, None, label, layout, size=size)
    options = {"shuffle": True, "augment": [*CHAINS["padded crop"], sd.PadToBatch(16)]}
    there = sd.DataLoader(export, 5, device=device, device_memory="64MB", **options)
    batches = [batch.to(None) for batch in there]
    assert count_on_rectangles(batches, 1.5) >= 8
    for ours, theirs in zip(batches, sd.DataLoader(export, 5, **options), strict=True):
        for part, name in (("labels", "mask"), ("features_mask", "image")):
            both = (getattr(batch, part)[name] for batch in (ours, theirs))
            np.testing.assert_array_equal(*both, strict=True)


def test_boxes_follow_named_steps_and_those_around_a_function(tmp_path):
    export = exported(tmp_path, size=64)
    steps = [sd.HorizontalFlip(), np.copy, sd.RandomCrop(48), sd.VerticalFlip()]
    for options in (
        {"augment": {"image": steps}},
        {"augment": dict.fromkeys(["image", "boxes"], CHAINS["training"])},
        {"augment": steps[0], "preprocessor": steps[2:]},
        {"augment": steps, "transform": lambda batch, rng: batch},
    ):
        assert count_on_rectangles(sd.DataLoader(export, 4, **options), 1.5) >= 15


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"augment": {"boxes": sd.HorizontalFlip()}}, "move with their image"),
        ({"preprocessor": {"boxes": sd.ImagePreProcessingScaler()}}, "move with their image"),
        ({"augment": lambda x: x[..., :32]}, "changed the size"),
        ({"augment": [sd.PadToBatch(), sd.HorizontalFlip()]}, "Put it after"),
        ({"preprocessor": sd.VerticalFlip(), "transform": lambda b, rng: b}, "into augment"),
    ],
)
def test_steps_that_would_leave_boxes_behind_are_refused(tmp_path, options, words):
    with pytest.raises(sd.SparkDataError, match=words):
        list(sd.DataLoader(exported(tmp_path, size=64), **options))


def test_boxes_need_their_image_and_classes_their_boxes(tmp_path):
    with pytest.raises(sd.UsageError, match=r"exactly one sd\.Image"):
        sd.export(scenes(), tmp_path / "no", features="id", label=LABEL)
    with pytest.raises(sd.UsageError, match="four numbers for each object"):
        exported(tmp_path, None, sd.Boxes("classes"))
    with pytest.raises(sd.UsageError, match="Give your array of that name another"):
        exported(tmp_path, None, LABEL | {"boxes_classes": "id"})
    view = exported(tmp_path).select(arrays=["image", "boxes_classes"])
    with pytest.raises(sd.UsageError, match="Select the boxes too"):
        sd.DataLoader(view, augment=CHAINS["training"])


@pytest.mark.parametrize("size", [None, 64])
def test_appends_upkeep_views_and_mixes(tmp_path, size):
    table, label = scenes(), LABEL | {"id": sd.Numeric("id", dtype="int64")}
    first = exported(tmp_path, table[:1], label, size=size)
    sd.export(table[1:9], tmp_path / "out", mode="append", label=label)
    other = sd.export(table[9:], tmp_path / "other", like=first)
    sd.open_export(tmp_path / "out").delete(pc.field("id") == 2)
    assert CliRunner().invoke(command, ["compact", str(tmp_path / "out")]).exit_code == 0
    export = sd.open_export(tmp_path / "out")
    mix = sd.mix([export.select(where=pc.field("id") != 3), other])
    loader = sd.DataLoader(mix, 3, shuffle=True, augment=CHAINS["flips"])
    assert count_on_rectangles(loader, 1.5) == 24 - 2 - 3
    assert export.examples[2]["boxes"].shape == (3, 4)
    assert other.encode(table[:4]).labels["boxes"].shape == (4, 4, 3)


def test_padding_has_a_mask_and_is_no_class(tmp_path):
    table = scenes(6)
    export = exported(tmp_path, table, {"mask": sd.Mask("mask")})
    output = {"x": "image", "pixel_mask": "image_mask", "y": "mask"}
    for step, ignored in ((sd.PadToBatch(16), 255), (sd.PadToBatch(16, ignore=-100), -100)):
        batches = list(sd.DataLoader(export, 2, augment=step, output=output))
        assert [batch["x"].shape[2:] for batch in batches] == [(64, 96), (96, 64), (80, 80)]
        (batch,) = sd.DataLoader(export, 6, augment=step, output=output)
        for row, (x, mask, y) in enumerate(zip(*batch.values(), strict=True)):
            pixels = np.asarray(Image.open(pa.BufferReader(table["image"][row].as_py())))
            padding = [(0, 96 - side) for side in pixels.shape[:2]]
            assert np.array_equal(x, np.pad(pixels.transpose(2, 0, 1), [(0, 0), *padding]))
            assert np.array_equal(mask, np.pad(np.ones(pixels.shape[:2]), padding))
            classes = pixels[..., 0].astype(int) // 255
            assert np.array_equal(y, np.pad(classes, padding, constant_values=ignored))


@pytest.mark.parametrize("size", [None, 8])
def test_a_crop_pads_label_maps_with_what_is_ignored(tmp_path, size):
    def labels(classes, *steps):
        files = (Image.new("RGB", (8, 8)), Image.fromarray(np.resize(np.uint16(classes), (8, 8))))
        table = pa.table([[encoded(each)] for each in files], ["image", "mask"])
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        export = exported(folder, table, sd.Mask("mask", size=size), size=size)
        ((_, found),) = sd.DataLoader(export, augment=steps)
        return found["mask"][0]

    for steps, ignored in (
        ([sd.RandomCrop(12, padding=2)], 255),
        ([sd.Resize(8), sd.RandomCrop(12, padding=2, ignore=-1)], -1),
    ):
        assert np.array_equal(
            labels([3], *steps), np.pad(np.full((8, 8), 3), 2, constant_values=ignored)
        )
    with pytest.raises(sd.DataError, match=r"have that class.*ignore=-100"):
        labels([255, 300], sd.PadToBatch(16))
    assert set(labels([255, 300], sd.PadToBatch(16, ignore=-100)).flat) == {255, 300, -100}
    with pytest.raises(sd.UsageError, match="the same ignore"):
        labels([3], sd.RandomCrop(8, 2, ignore=-1), sd.PadToBatch())


def test_a_normalizer_is_fitted_without_the_padding(tmp_path):
    table = scenes()
    loader = sd.DataLoader(exported(tmp_path, table), 5, augment=sd.PadToBatch(64))
    images = (upright(data) for data in table["image"].to_pylist())
    pixels = np.concatenate([np.reshape(image, (-1, 3)) for image in images])
    np.testing.assert_allclose(sd.NormalizerStandardize().fit(loader).mean, pixels.mean(0), 1e-5)


def test_colour_steps_leave_boxes_and_padding_alone(tmp_path):
    steps = [sd.HorizontalFlip(), sd.ColorJitter(0.2, 0.2), sd.PadToBatch(64)]
    batches = list(sd.DataLoader(exported(tmp_path), 4, augment=steps))
    assert count_on_rectangles(batches) == 24
    for batch in batches:
        assert not batch.features["image"].max(1)[batch.features_mask["image"] == 0].any()


def test_a_map_style_dataset_cannot_be_padded():
    with pytest.raises(sd.UsageError, match="collate_fn"):
        sd.DataLoader([np.zeros((3, 4, 4))], augment=sd.PadToBatch())


@pytest.mark.parametrize("size", ["", ", size = [48, 96]"])
def test_the_commands_export_show_and_draw_boxes(tmp_path, monkeypatch, size):
    monkeypatch.chdir(tmp_path)
    image = encoded(Image.new("RGB", (192, 96)))
    pq.write_table(one_row([[20, 10, 100, 60]], [0], image), "in.parquet")
    (tmp_path / "job.toml").write_text(
        f'features = {{type = "image", column = "image"{size}}}\n'
        'label = {type = "boxes", column = "boxes", classes = "classes", format = "xywh"}'
    )
    said = ""
    for words in (
        "export in.parquet out --config job.toml",
        "inspect out",
        "verify out",
        "head out",
        "head out --contact-sheet s.png",
    ):
        said += CliRunner().invoke(command, words.split(), catch_exceptions=False).output
    assert "boxes [N, objects, 4]" in said
    assert ("10.0 5.0 60.0 35.0" if size else "20.0 10.0 120.0 70.0") in said
    ys, xs = np.nonzero((np.asarray(Image.open("s.png")) == (255, 0, 0)).all(2))
    assert [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] == [4 + 10, 4 + 5, 4 + 60, 4 + 35]


def test_spark_gives_boxes_back_and_does_not_turn_them_twice(spark, tmp_path):
    table = scenes(4)
    kinds = "image binary, mask binary, boxes array<array<int>>, classes array<int>, id int"
    frame = exported(tmp_path, spark.createDataFrame(table.to_pylist(), kinds)).to_dataframe(spark)
    assert [row.boxes for row in frame.collect()] == table["boxes"].to_pylist()
    with pytest.raises(sd.UsageError, match='drawn_on="upright"'):
        exported(tmp_path / "again", frame, sd.Boxes("boxes"))


def test_boxes_stay_with_their_images_in_a_shuffled_export(spark, tmp_path):
    options = {"features": {"image": sd.Image("image")}, "label": LABEL, "extras": {"id": "id"}}
    export = sd.export(scenes(), tmp_path / "out", shuffle=True, **options)
    (batch,) = sd.DataLoader(export, 16, augment=CHAINS["flips"])
    ids = batch.extras["id"].ravel().tolist()
    assert ids != sorted(ids) == list(range(16))
    assert count_on_rectangles([batch]) == 24


def test_each_header_is_read_once(tmp_path, monkeypatch):
    export, read, own = exported(tmp_path), [], EncodedImage.of
    monkeypatch.setattr(EncodedImage, "of", lambda data: read.append(data) or own(data))
    assert count_on_rectangles(sd.DataLoader(export, 5, augment=CHAINS["flips"])) == 24
    assert len(read) == 16
