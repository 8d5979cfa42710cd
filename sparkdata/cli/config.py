"""Flags and a TOML file to the arguments of export() and StreamExporter."""

import dataclasses
import inspect
import tomllib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sparkdata
from sparkdata.arguments import did_you_mean, one_of, shown
from sparkdata.cli.wording import as_typed
from sparkdata.errors import UsageError
from sparkdata.messages import quoted
from sparkdata.sources.csv.options import CsvOptions
from sparkdata.storage.location import Location

READERS = {
    "csv": "CSVRecordReader",
    "csv-sequence": "CSVSequenceRecordReader",
    "delta": "DeltaReader",
    "file": "FileRecordReader",
    "image": "ImageRecordReader",
    "json": "JacksonRecordReader",
    "libsvm": "LibSvmRecordReader",
    "line": "LineRecordReader",
    "regex": "RegexLineRecordReader",
    "tar": "TarReader",
}
_SPECS = (
    "array",
    "audio",
    "boxes",
    "bytes",
    "categorical",
    "image",
    "mask",
    "numeric",
    "sequence",
    "text",
)
_TEXT_SPECS = ("chat", "tokens")
_CSV_FLAGS = tuple(field.name for field in dataclasses.fields(CsvOptions))
_TABLES = ("extras", "reader", "storage_options", "subset")
_SWITCHES = ("one_hot", "once")


def resolve_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given. A config file may set whatever the command has a flag for."""
    given = {name: value for name, value in flags.items() if value is not None}
    reader = {name: given.pop(name) for name in _CSV_FLAGS if name in given}
    reader |= given.pop("reader_options", {})
    if "reader" in given:
        reader["type"] = given.pop("reader")
    subset = given.pop("subset", {})
    subset |= {k: given.pop(f"subset_{k}") for k in ("key", "seed") if f"subset_{k}" in given}
    tables = {
        "reader": reader,
        "subset": subset,
        "storage_options": given.pop("storage_options", {}),
    }

    in_tables = {*_CSV_FLAGS, "reader_options", "subset_key", "subset_seed", "config"}
    settings = _read(given.pop("config"), set(flags) - in_tables) if "config" in given else {}
    settings |= given
    for name, table in tables.items():
        if merged := settings.pop(name, {}) | table:
            settings[name] = merged
    if text := _text_features(settings):
        settings["features"] = text
    for name in ("features", "label", "extras"):
        if name in settings:
            settings[name] = _columns(settings[name])
    categorical, fill = settings.pop("categorical", []), settings.pop("fill", None)
    if categorical or fill is not None:
        settings["features"] = _with_specs(settings.get("features", [...]), categorical, fill)
    if "subset" in settings:
        if settings["subset"].get("key") == "...":
            settings["subset"]["key"] = ...
        settings["subset"] = _build(sparkdata.Subset, settings["subset"], "subset")
    if isinstance(settings.get("pack"), dict):
        settings["pack"] = _build(sparkdata.Pack, settings["pack"], "pack")
    if "reader" in settings:
        settings["reader"] = _reader(settings["reader"])
    return settings


def required(settings: dict[str, Any], name: str) -> str:
    if name not in settings:
        raise UsageError(f'Give {name.upper()}, as an argument or as "{name}" in the config file.')
    return str(settings.pop(name))


def _read(path: str, known: Collection[str]) -> dict[str, Any]:
    location, path = Location.parse(path), as_typed(path)
    try:
        document = tomllib.loads(location.read().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    settings = {key.replace("-", "_"): value for key, value in document.items()}
    for key, value in settings.items():
        if key in _CSV_FLAGS:
            raise UsageError(f'{path}: "{key}" belongs in the table [reader].')
        _check_key(key, known, path)
        if key in _TABLES and not isinstance(value, dict):
            raise UsageError(f'{path}: "{key}" must be a table, such as [{key}].')
        if key in _SWITCHES and not isinstance(value, bool):
            raise UsageError(f'{path}: "{key}" must be true or false, not {shown(value)}.')
    return settings


def _text_features(settings: dict[str, Any]) -> dict[str, Any] | None:
    """Takes out --tokens or --chat and its flags, and gives what a config file would hold."""
    kinds = [kind for kind in _TEXT_SPECS if kind in settings]
    own = {k: settings.pop(k) for k in ("tokenizer", "loss_on", "max_length") if k in settings}
    if not kinds and not own:
        return None
    if len(kinds) != 1 or "tokenizer" not in own or "features" in settings:
        raise UsageError(
            "Give --tokenizer and either --tokens or --chat, in place of --features. For other "
            "arrays beside them, give each column its spec in a --config file."
        )
    spec, columns = {"type": kinds[0]} | dict(own), settings.pop(kinds[0])
    if kinds == ["chat"] and isinstance(columns, list):
        return {str(column): spec | {"column": column} for column in columns}
    return spec | {"column": columns}


def _columns(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_columns, value))
    if not isinstance(value, dict):
        return value
    key = "columns" if value.get("type") == "tokens" and "columns" in value else "column"
    if key not in value:
        return {name: _columns(columns) for name, columns in value.items()}
    arguments = dict(value)
    kind = one_of("A column's type", arguments.pop("type", "numeric"), _SPECS + _TEXT_SPECS)
    spec = getattr(sparkdata, kind.capitalize())
    column = arguments.pop(key)
    if isinstance(column, dict):  # a sequence of categories
        column = _columns(column)
    return _build(spec, arguments, f"{kind} column {shown(column)}", column)


def _with_specs(features: Any, categorical: Any, fill: Any) -> list[Any]:
    """Categories keep their place among the features, or else follow them."""
    if isinstance(features, dict):
        raise UsageError("--categorical and --fill are for one array. Give these columns specs.")
    listed, categorical = ([x] if not isinstance(x, list) else x for x in (features, categorical))

    def spec(column: Any) -> Any:
        if column in categorical:
            return sparkdata.Categorical(column)
        is_bare = column is ... or isinstance(column, str | int)
        return sparkdata.Numeric(column, fill=fill) if is_bare and fill is not None else column

    return list(map(spec, [*listed, *(column for column in categorical if column not in listed)]))


def _reader(table: Mapping[str, Any]) -> Any:
    arguments = dict(table)
    kind = one_of("The reader's type", arguments.pop("type", "csv"), READERS)
    if kind == "image":
        arguments.setdefault("label_generator", sparkdata.ParentPathLabelGenerator())
    return _build(getattr(sparkdata, READERS[kind]), arguments, f"{kind} reader")


def _build(kind: Callable[..., Any], arguments: Mapping[str, Any], where: str, *first: Any) -> Any:
    parameters = list(inspect.signature(kind).parameters.values())[len(first) :]
    for key in arguments:
        _check_key(key, [parameter.name for parameter in parameters], where)
    missing = [
        f'"{p.name}"' for p in parameters if p.default is p.empty and p.name not in arguments
    ]
    if missing:
        how = " Give each as --reader-option KEY=VALUE." * where.endswith("reader")
        verb = "is" if len(missing) == 1 else "are"
        raise UsageError(f"{where}: {' and '.join(missing)} {verb} missing.{how}")
    return kind(*first, **arguments)


def _check_key(key: str, known: Collection[str], where: str) -> None:
    if key not in known:
        hint = did_you_mean(key, known) or f" There are: {', '.join(sorted(known))}."
        raise UsageError(f"{where}: there is no setting {quoted(key)}.{hint}")
