"""sd.Audio at export, from each kind of source."""

import gzip
import io
import os
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from click.testing import CliRunner

import sparkdata as sd
from sparkdata.cli.main import sparkdata as main
from sparkdata.sources.sounds.decoding import require_soundfile
from tests.support.sounds import FORMATS, decoded, sound

AUDIO = sd.Audio("audio", sample_rate=16000)


def exported(files, folder, spec=AUDIO, **options):
    table = pa.table({"audio": pa.array(files, pa.binary())})
    return sd.export(table, folder / "out", features=spec, **options)


def stored(export):
    return [example["features"] for example in export.examples[:]]


def without_xing(data):
    return data[data.index(data[:2], 100) :]


def written(samples, container, subtype=None):
    soundfile.write(file := io.BytesIO(), samples, 16000, subtype, format=container)
    return file.getvalue()


def test_whole_files_are_kept_as_they_are(tmp_path):
    files = [
        sound(kind, rate=rate, channels=2) for kind in FORMATS for rate in (8000, 24000, 48000)
    ]
    mp3 = sound("mp3", rate=44100, compression_level=0.5, bitrate_mode="CONSTANT")
    tag = b"ID3\4\0\0\0\0\1\0" + bytes(128)
    files += [tag + mp3 + b"TAG" + bytes(125), without_xing(mp3), tag + sound("flac")]
    files += [sound(endian="BIG"), sound() + b"LIST\4\0\0\0INFO"]
    export = exported(files, tmp_path)
    assert stored(export) == files
    assert export.encode(pa.table({"audio": files})).features.tolist() == files
    assert str(export.schema["features"]) == "encoded sounds of 1 channel at 16000 Hz [N]"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_file_is_a_bad_row(tmp_path, kind):
    data = sound(kind, 3)
    ends = [*np.linspace(1, len(data) - 2, 40).astype(int), max(data.rfind(b"OggS"), 0)]
    export = exported([*(data[:end] for end in ends), data], tmp_path, on_bad_row="skip")
    assert stored(export) == [data]


def bad_files():
    wav, flac, ogg, mp3 = (sound(kind, 3, 44100) for kind in ("wav", "flac", "ogg", "mp3"))
    constant = without_xing(sound("mp3", 3, 44100, compression_level=0.5, bitrate_mode="CONSTANT"))
    frames = mp3.index(b"Xing") + 8
    return {
        "null": (None, "found null"),
        "text": (b"clips/one.wav", "It begins with b'clips/one"),
        "aiff": (written(np.zeros(99), "AIFF"), "found AIFF"),
        "silent": (written(np.zeros(0), "WAV"), "found none"),
        "nan": (written(np.full(9, np.nan), "WAV", "FLOAT"), "found NaN"),
        "long wav": (wav[:40] + b"\xf0\xff\xff\x7f" + wav[44:], "bytes of sound that its header"),
        "slow wav": (wav[:24] + b"\1\0\0\0" + wav[28:], "header claims 132,300"),
        "long flac": (flac[:22] + b"\x7f\0\0\0" + flac[26:], "header claims 48,315"),
        "longer flac": (flac[:22] + b"\0\x10\0\0" + flac[26:], "cut short"),
        "long mp3": (mp3[:frames] + b"\0\x10\0\0" + mp3[frames + 4 :], "header claims"),
        "ogg hole": (ogg[:5000] + bytes(9) + ogg[5009:], "damaged"),
        "two oggs": (ogg + sound("ogg"), "several Ogg streams"),
        "two mp3s": (mp3 + mp3, "Only a part would load"),
        "unstated mp3": (without_xing(mp3), "Only a part would load"),
        "cut unstated mp3": (constant[:-100], "cut short"),
    }


def test_bad_rows_say_what_is_wrong(tmp_path):
    for data, reason in bad_files().values():
        with pytest.raises(sd.DataError, match=f'column "audio": .*{reason}'):
            exported([sound(), data], tmp_path)
    with pytest.raises(sd.DataError, match="expected 1 or 2 channels, found 3"):
        exported([sound(channels=3)], tmp_path, sd.Audio("audio", sample_rate=8000, channels=2))


@pytest.mark.parametrize("has_memfd", [True, False])
def test_no_file_stays_open(tmp_path, monkeypatch, has_memfd):
    if not has_memfd:  # as on macOS, and in conda's Python
        monkeypatch.delattr(os, "memfd_create", raising=False)
    files = [sound("flac"), b"?" * 99, sound("flac")[:900]] * 20
    before = len(os.listdir("/dev/fd"))
    assert stored(exported(files, tmp_path, on_bad_row="skip")) == files[::3]
    assert len(os.listdir("/dev/fd")) < before + 10


def test_appends_and_mixes_keep_to_one_rate(tmp_path):
    first, other = exported([sound()], tmp_path), sd.Audio("audio", sample_rate=8000)
    with pytest.raises(sd.DataError, match="8000"):
        exported([sound()], tmp_path, other, mode="append")
    with pytest.raises(sd.DataError, match=r"16000 Hz.* -> .*8000 Hz"):
        sd.mix([first, exported([sound()], tmp_path / "other", other)])
    with pytest.raises(sd.UsageError, match="sounds in features"):
        exported([sound()], tmp_path / "dl4j", layout="dl4j")
    assert stored(exported([sound("ogg")], tmp_path, None, mode="append"))[1][:4] == b"OggS"


def test_a_folder_for_each_class_by_call_and_by_command(tmp_path):
    files = {f"{'ab'[n // 6]}/{n}.flac": sound("flac", seed=n) for n in range(12)}
    for name, data in (files | {"a/notes.txt": b"?", "list.csv": b"x\n1\n"}).items():
        (path := tmp_path / "clips" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    with pytest.raises(sd.DataError, match=r"a sound. Pass features=sd.Audio"):
        sd.export(tmp_path / "clips/a/0.flac", tmp_path / "out")
    options = {"label": "label", "one_hot": False, "extras": {"path": sd.Text("path")}}
    export = sd.export(tmp_path / "clips", tmp_path / "out", features=AUDIO, **options)
    rows = export.examples[:]
    assert {row["path"]: row["features"] for row in rows} == files
    assert [export.classes[row["labels"]] for row in rows] == [row["path"][0] for row in rows]
    assert [row["labels"] for row in rows] != sorted(row["labels"] for row in rows)

    config = tmp_path / "job.toml"
    config.write_text('features = {type = "audio", column = "audio", sample_rate = 8000}')
    words = ["export", f"{tmp_path}/clips", f"{tmp_path}/typed", "--config", str(config)]
    assert CliRunner().invoke(main, words).exit_code == 0
    assert "0.25 seconds in" in CliRunner().invoke(main, ["head", f"{tmp_path}/typed"]).output
    assert "at 8000 Hz" in CliRunner().invoke(main, ["inspect", f"{tmp_path}/typed"]).output


def test_a_compressed_file_is_unpacked(tmp_path):
    (clips := tmp_path / "clips").mkdir()
    (clips / "0.wav").write_bytes(sound(seed=0))
    (clips / "1.wav.gz").write_bytes(gzip.compress(sound(seed=1)))
    export = sd.export(clips, tmp_path / "out", features=AUDIO)
    assert stored(export) == [sound(seed=0), sound(seed=1)]


def test_hugging_faces_parquet_and_tar_shards(tmp_path):
    data = sound("mp3", rate=48000)
    pq.write_table(pa.table({"audio": [{"bytes": data, "path": "a.mp3"}]}), tmp_path / "a.parquet")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        (member := tarfile.TarInfo("a.audio")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    for name, reader in (("a.parquet", None), ("a.tar", sd.TarReader())):
        export = sd.export(tmp_path / name, tmp_path / f"{name}.out", features=AUDIO, reader=reader)
        (batch,) = sd.DataLoader(export, 1)
        np.testing.assert_allclose(batch.features[0], decoded(data), atol=1e-6)
    (tmp_path / "both").mkdir()
    (tmp_path / "a.parquet").rename(tmp_path / "both/a.parquet")
    (tmp_path / "both/sample.wav").write_bytes(sound())
    with pytest.raises(sd.DataError, match=r"sample\.wav"):
        sd.export(tmp_path / "both", tmp_path / "out", features=AUDIO)


def test_spark_shuffles_sounds_and_reads_them_back(tmp_path, spark):
    files = [sound(seed=n) for n in range(6)]
    frame = spark.createDataFrame(enumerate(files), "id long, audio binary")
    export = sd.export(frame, tmp_path / "out", features=AUDIO, extras={"id": "id"}, shuffle=True)
    rows = export.to_dataframe(spark).orderBy("id").collect()
    assert [bytes(row["features"]) for row in rows] == files


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    export = exported([sound()], tmp_path)
    monkeypatch.setitem(sys.modules, "soxr", None)
    require_soundfile.cache_clear()
    with pytest.raises(sd.SetupError, match=r'pip install "\.\[audio\]"'):
        exported([sound()], tmp_path / "other")
    with pytest.raises(sd.SetupError, match=r'pip install "\.\[audio\]"'):
        list(sd.DataLoader(export, 1))
