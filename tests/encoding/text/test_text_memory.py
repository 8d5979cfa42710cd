"""What a task holds of a corpus of text. It is resident memory: the tokenizer's is not Python's."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkdata as sd
from tests.support.tokenizers import SMOL

pytestmark = [pytest.mark.servers, pytest.mark.parametrize("kind", ["Tokens", "Chat"])]

PEAKS = """
import os, re, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # so that there is one task
sys.modules["torch"] = None  # which transformers would take seconds to import
import sparkdata as sd
from sparkdata.encoding import packer

kind, name, shard_bytes, *sources = sys.argv[1:]
packer._POOL_BYTES = int(shard_bytes) // 4  # as with the default size
options = {"features": getattr(sd, kind)("text", name), "pack": sd.Pack(2048, too_long="split")}
for source in sources:
    sd.export(source, f"{source}.out", shard_size=int(shard_bytes), **options)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
WORDS = np.array([" the", " river", " rose", ".", " and", " fields", " were", " dry", ",", " June"])
MB, SHORT = 1 << 20, 10_000


def text_of(characters):
    words = WORDS[np.random.default_rng(0).integers(len(WORDS), size=characters // 3)]
    return "".join(words)[:characters]


def documents_of(text):
    return [text[at : at + SHORT] for at in range(0, len(text), SHORT)]


def as_chat(text):
    turns = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": text}]
    return json.dumps(turns)


def exported(folder, kind, corpora, shard_bytes, group_rows):
    """The peak of one process after each corpus, and the tokens that it stored of each."""
    paths = [folder / f"{number}.parquet" for number in range(len(corpora))]
    for path, texts in zip(paths, corpora, strict=True):
        table = pa.table({"text": list(map(as_chat, texts)) if kind == "Chat" else texts})
        pq.write_table(table, path, row_group_size=group_rows, use_dictionary=False)
    command = [sys.executable, "-c", PEAKS, kind, SMOL, str(shard_bytes), *paths]
    peaks = [1024 * int(each) for each in subprocess.check_output(command).split()]
    segments = (sd.open_export(f"{path}.out").select(["segment_ids"]) for path in paths)
    return peaks, [sum(np.count_nonzero(x["segment_ids"]) for x, _ in each) for each in segments]


def test_memory_is_flat_at_ten_times_the_corpus(tmp_path, kind):
    """Shards are small, so that the smaller corpus fills some too."""
    corpus = documents_of(text_of(800_000))
    (usual, tenfold), (few, many) = exported(tmp_path, kind, [corpus, corpus * 10], MB, 20)
    assert many == 10 * few
    whole = 8 * many * (2 if kind == "Chat" else 1)  # the ids, and a chat's labels
    assert tenfold - usual < whole / 2


def test_ten_million_characters_take_about_as_much_in_one_document_as_in_many(tmp_path, kind):
    """Given it whole, the library would take over a gigabyte."""
    text = text_of(10_000_000)
    (short, long), tokens = exported(tmp_path, kind, [documents_of(text), [text]], 64 * MB, None)
    assert tokens[1] == pytest.approx(tokens[0], rel=0.02)
    assert long - short < 64 * MB
