"""How flags and the data source's options spell lists and ranges. Bad text is a ValueError."""

import csv
import re
from collections.abc import Sequence
from typing import Any


def listed_items(lists: Sequence[str]) -> list[str]:
    """From texts such as a,b,"c,d"."""
    return [item.strip() for row in csv.reader(lists) for item in row]


def name_or_index(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def listed_columns(lists: Sequence[str]) -> list[str | int]:
    """From texts such as age,-1,0..63."""
    columns: list[str | int] = []
    for item in listed_items(lists):
        if span := re.fullmatch(r"(\d+)\.\.(\d+)", item):
            columns += range(int(span[1]), int(span[2]) + 1)
        else:
            columns.append(name_or_index(item))
    return columns


def column_or_columns(lists: Sequence[str]) -> str | int | list[str | int]:
    columns = listed_columns(lists)
    return columns[0] if len(columns) == 1 else columns


def pack_arguments(text: str) -> dict[str, Any]:
    if not (parts := re.fullmatch(r"(\d+)(?::(\w+))?", text.strip())):
        raise ValueError(f"expected LENGTH[:split|truncate|error], not {text!r}")
    return {"length": int(parts[1]), "too_long": parts[2]}


def subset_arguments(text: str) -> dict[str, Any]:
    try:
        start, stop = map(float, re.split("[:,]", text))
    except ValueError:
        raise ValueError(f"expected START:STOP, such as 0:0.9, not {text!r}") from None
    return {"start": start, "stop": stop}
