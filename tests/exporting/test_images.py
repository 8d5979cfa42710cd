import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import sparkdata as sd
from tests.support.pictures import by_pillow, claiming, encoded, noise, write_class_folders

BAD = {"cut.jpg": encoded(noise(64, 64), "JPEG")[:1500], "huge.png": claiming(50_000, 50_000)}


def test_a_folder_for_each_class(both_ways, tmp_path):
    written = write_class_folders(tmp_path / "in", {"sea cow": 2, "10": 1, "2": 2})
    (tmp_path / "in/README.md").write_text("Pictures")
    reader = sd.ImageRecordReader(5, 7, 3, sd.ParentPathLabelGenerator())
    export = sd.export(tmp_path / "in", tmp_path / "out", reader=reader, shuffle=False)
    x, y = sd.DataSet.merge(export)
    assert_array_equal(x, [by_pillow(data, 5, 7) for _, data in written], strict=True)
    assert y.argmax(axis=1).tolist() == [0, 1, 1, 2, 2]
    assert export.class_counts == {"10": 1, "2": 2, "sea cow": 2}
    assert export.schema["features"].channel_order == "RGB"


def test_photos_with_no_reader_are_told_the_one_that_keeps_them_encoded(tmp_path):
    write_class_folders(tmp_path / "in", {"cat": 1, "dog": 1})
    with pytest.raises(sd.DataError, match=r"Pass reader=ImageRecordReader\(\)\."):
        sd.export(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("through_iterator", [False, True])
def test_the_export_records_bgr(tmp_path, through_iterator):
    (_, data), _ = write_class_folders(tmp_path / "in", {"cat": 1, "dog": 1})
    reader = sd.ImageRecordReader(4, 4, channel_order="BGR").initialize(tmp_path / "in")
    source = sd.RecordReaderDataSetIterator(reader, 1) if through_iterator else reader
    sd.export(source, tmp_path / "out", shuffle=False)
    assert sd.open_export(tmp_path / "out").schema["features"].channel_order == "BGR"
    ((x, _),) = sd.DataLoader(tmp_path / "out", preprocessor=sd.VGG16ImagePreProcessor())
    means = np.reshape([103.939, 116.779, 123.68], (3, 1, 1))
    np.testing.assert_allclose(x[0], by_pillow(data, 4, 4)[::-1] - means, atol=1e-4)


def test_one_class_list_serves_every_split(tmp_path):
    write_class_folders(tmp_path / "train", {"cat": 1, "dog": 1, "emu": 1})
    write_class_folders(tmp_path / "test", {"emu": 1})
    options = {"reader": sd.ImageRecordReader(4, 4), "label": 1, "num_classes": 3}
    train = sd.export(tmp_path / "train", tmp_path / "a", **options)
    told = sd.ImageRecordReader(4, 4, classes=train.classes)
    for test in (
        sd.export(tmp_path / "test", tmp_path / "b", like=train, **options),
        sd.export(tmp_path / "test", tmp_path / "c", reader=told),
    ):
        assert test.classes == ["cat", "dog", "emu"]
        assert sd.DataSet.merge(test).labels.tolist() == [[0, 0, 1]]

    write_class_folders(tmp_path / "test", {"fox": 1})
    with pytest.raises(sd.DataError, match=r'fox/0\.png.*found "fox"'):
        sd.export(tmp_path / "test", tmp_path / "d", reader=options["reader"], like=train)


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"height": 8, "width": 4}, 'height of "image": 4 -> 8'),
        ({"channels": 1}, 'channels of "image": 3 -> 1'),
        ({"short_side": 8}, 'short_side of "image": None -> 8'),
    ],
)
def test_a_reader_may_not_contradict_the_stored_images(tmp_path, settings, difference):
    write_class_folders(source := tmp_path / "in", {"cat": 1, "dog": 1})
    train = sd.export(source, tmp_path / "a", reader=sd.ImageRecordReader(4, 4))
    reader = sd.ImageRecordReader(**settings)
    with pytest.raises(sd.DataError, match=difference):
        sd.export(source, tmp_path / "b", reader=reader, like=train)
    with pytest.raises(sd.DataError, match=difference):
        sd.export(source, tmp_path / "a", reader=reader, mode="append")
    test = sd.export(source, tmp_path / "b", reader=sd.ImageRecordReader(), like=train)
    assert sd.DataSet.merge(test).features.shape == (2, 3, 4, 4)


def test_broken_and_huge_files_follow_on_bad_row(tmp_path):
    written = write_class_folders(tmp_path / "in", {"cat": 1, "dog": 1})
    for name, data in BAD.items():
        (tmp_path / "in/cat" / name).write_bytes(data)
    options = {"reader": sd.ImageRecordReader(4, 4), "shuffle": False}
    with pytest.raises(sd.DataError, match=r'cat/cut\.jpg.*damaged.*on_bad_row="skip"'):
        sd.export(tmp_path / "in", tmp_path / "out", **options)
    export = sd.export(tmp_path / "in", tmp_path / "out", **options, on_bad_row="skip")
    assert_array_equal(sd.DataSet.merge(export).features, [by_pillow(d, 4, 4) for _, d in written])
    assert (export.class_counts, export.num_rejected) == ({"cat": 1, "dog": 1}, 2)
    (rejected,) = (tmp_path / "out/_sparkdata/rejected").iterdir()
    cut, huge = map(json.loads, rejected.read_text().splitlines())
    assert cut["place"].endswith("cut.jpg")
    assert "at most 80,000,000 pixels" in huge["reason"]


def test_a_binary_column(spark, tmp_path):
    wide, grey = noise(6, 20), Image.new("L", (3, 9), 77)
    contents = [encoded(wide), *BAD.values(), None, encoded(grey, "BMP")]
    frame = spark.createDataFrame(list(enumerate(contents)), "y int, content binary")
    image = sd.Image("content", size=6, resize="crop", channel_order="BGR")
    options = {"features": image, "label": "y", "num_classes": 5, "on_bad_row": "skip"}
    export = sd.export(frame, tmp_path / "out", **options)
    x, y = sd.DataSet.merge(export)
    expected = np.uint8([wide[:, 7:13, ::-1].transpose(2, 0, 1), np.full((3, 6, 6), 77)])
    assert_array_equal(x, expected, strict=True)
    assert (y.argmax(axis=1).tolist(), export.num_rejected) == ([0, 4], 3)
    assert export.schema["features"].channel_order == "BGR"


def test_two_folders_for_one_class_are_refused(tmp_path):
    write_class_folders(tmp_path / "in", {"cat": 1, "cat ": 1, "dog": 1})
    with pytest.raises(sd.DataError, match="two spellings of one class"):
        sd.export(tmp_path / "in", tmp_path / "out", reader=sd.ImageRecordReader(2, 2))


def test_images_of_one_class_are_refused_unless_the_label_is_settled(tmp_path):
    write_class_folders(tmp_path / "in", {"all": 2})
    reader = sd.ImageRecordReader(2, 2)
    with pytest.raises(sd.UsageError, match='several classes, found only "all"'):
        sd.export(tmp_path / "in", tmp_path / "out", reader=reader)
    assert not (tmp_path / "out").exists()
    for name, options in {
        "unused": {"reader": reader, "features": "image"},
        "named": {"reader": sd.ImageRecordReader(2, 2, classes=["all"])},
    }.items():
        assert sd.export(tmp_path / "in", tmp_path / name, **options).num_examples == 2


def test_class_folders_are_stored_in_a_seeded_order(tmp_path, monkeypatch):
    written = write_class_folders(tmp_path / "in", {"cat": 6, "dog": 6, "emu": 6})
    listed = [data for _, data in written]
    monkeypatch.delattr("sparkdata.spark.shuffle.stages.Shuffle.write")

    def order(reader=None, **options):
        options |= {"reader": reader or sd.ImageRecordReader(), "mode": "overwrite"}
        rows = sd.DataSet.merge(sd.export(tmp_path / "in", tmp_path / "out", **options))
        found = list(map(listed.index, rows.features))
        assert reader or rows.labels.argmax(1).tolist() == [row // 6 for row in found]
        return found

    first = order()
    assert first != sorted(first) == order(shuffle=False) == list(range(18))
    assert first == order(shuffle=True) != order(seed=1)
    assert order(sd.ImageRecordReader(label_generator=None)) == sorted(first)
