"""Training data from Spark to the accelerator: fast, each row exactly once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparkdata.dispatch import export as export
    from sparkdata.dl4j.array_files import read_array as read_array
    from sparkdata.dl4j.array_files import write_array as write_array
    from sparkdata.dl4j.iterators.asynchronous import AsyncDataSetIterator as AsyncDataSetIterator
    from sparkdata.dl4j.iterators.asynchronous import (
        AsyncMultiDataSetIterator as AsyncMultiDataSetIterator,
    )
    from sparkdata.dl4j.iterators.multi import (
        RecordReaderMultiDataSetIterator as RecordReaderMultiDataSetIterator,
    )
    from sparkdata.dl4j.iterators.records import (
        RecordReaderDataSetIterator as RecordReaderDataSetIterator,
    )
    from sparkdata.dl4j.iterators.sequences import (
        SequenceRecordReaderDataSetIterator as SequenceRecordReaderDataSetIterator,
    )
    from sparkdata.dl4j.labels import ParentPathLabelGenerator as ParentPathLabelGenerator
    from sparkdata.dl4j.readers.base import RecordReader as RecordReader
    from sparkdata.dl4j.readers.csv import CSVRecordReader as CSVRecordReader
    from sparkdata.dl4j.readers.csv import CSVSequenceRecordReader as CSVSequenceRecordReader
    from sparkdata.dl4j.readers.delta import DeltaReader as DeltaReader
    from sparkdata.dl4j.readers.images import ImageRecordReader as ImageRecordReader
    from sparkdata.dl4j.readers.jackson import JacksonRecordReader as JacksonRecordReader
    from sparkdata.dl4j.readers.libsvm import LibSvmRecordReader as LibSvmRecordReader
    from sparkdata.dl4j.readers.lines import FileRecordReader as FileRecordReader
    from sparkdata.dl4j.readers.lines import LineRecordReader as LineRecordReader
    from sparkdata.dl4j.readers.lines import RegexLineRecordReader as RegexLineRecordReader
    from sparkdata.dl4j.readers.tar import TarReader as TarReader
    from sparkdata.dl4j.standard.iterators import CifarDataSetIterator as CifarDataSetIterator
    from sparkdata.dl4j.standard.iterators import EmnistDataSetIterator as EmnistDataSetIterator
    from sparkdata.dl4j.standard.iterators import IrisDataSetIterator as IrisDataSetIterator
    from sparkdata.dl4j.standard.iterators import MnistDataSetIterator as MnistDataSetIterator
    from sparkdata.encoding.specs.categorical import Categorical as Categorical
    from sparkdata.encoding.specs.media import Audio as Audio
    from sparkdata.encoding.specs.media import Boxes as Boxes
    from sparkdata.encoding.specs.media import Image as Image
    from sparkdata.encoding.specs.media import Mask as Mask
    from sparkdata.encoding.specs.numbers import Array as Array
    from sparkdata.encoding.specs.numbers import Numeric as Numeric
    from sparkdata.encoding.specs.numbers import Sequence as Sequence
    from sparkdata.encoding.specs.text import Bytes as Bytes
    from sparkdata.encoding.specs.text import Chat as Chat
    from sparkdata.encoding.specs.text import Pack as Pack
    from sparkdata.encoding.specs.text import Text as Text
    from sparkdata.encoding.specs.text import Tokens as Tokens
    from sparkdata.encoding.subset import Subset as Subset
    from sparkdata.errors import CommitUnknownError as CommitUnknownError
    from sparkdata.errors import DataError as DataError
    from sparkdata.errors import ExistsError as ExistsError
    from sparkdata.errors import FormatError as FormatError
    from sparkdata.errors import NotFoundError as NotFoundError
    from sparkdata.errors import SetupError as SetupError
    from sparkdata.errors import SparkDataError as SparkDataError
    from sparkdata.errors import SparkDataWarning as SparkDataWarning
    from sparkdata.errors import StorageError as StorageError
    from sparkdata.errors import UsageError as UsageError
    from sparkdata.errors import WorkerError as WorkerError
    from sparkdata.exports.export import Export as Export
    from sparkdata.exports.export import open_export as open_export
    from sparkdata.loader.data_loader import DataLoader as DataLoader
    from sparkdata.loader.mapstyle.collate import pad_collate as pad_collate
    from sparkdata.loader.mix import mix as mix
    from sparkdata.model.containers import DataSet as DataSet
    from sparkdata.model.containers import MultiDataSet as MultiDataSet
    from sparkdata.model.jagged import Jagged as Jagged
    from sparkdata.sources.inputs import CollectionInputSplit as CollectionInputSplit
    from sparkdata.sources.inputs import FileSplit as FileSplit
    from sparkdata.sources.inputs import NumberedFileInputSplit as NumberedFileInputSplit
    from sparkdata.spark.dl4j.datasets import read_datasets as read_datasets
    from sparkdata.spark.dl4j.datasets import to_datasets as to_datasets
    from sparkdata.spark.dl4j.datavec import DataVecDataSetFunction as DataVecDataSetFunction
    from sparkdata.spark.dl4j.datavec_sequences import (
        DataVecSequenceDataSetFunction as DataVecSequenceDataSetFunction,
    )
    from sparkdata.spark.dl4j.datavec_sequences import (
        DataVecSequencePairDataSetFunction as DataVecSequencePairDataSetFunction,
    )
    from sparkdata.spark.dl4j.exporters import DataSetExportFunction as DataSetExportFunction
    from sparkdata.spark.dl4j.exporters import (
        StringToDataSetExportFunction as StringToDataSetExportFunction,
    )
    from sparkdata.spark.dl4j.mini_batches import MiniBatchFunction as MiniBatchFunction
    from sparkdata.spark.dl4j.mini_batches import RDDMiniBatches as RDDMiniBatches
    from sparkdata.spark.jobs.executors import run_on_executors as run_on_executors
    from sparkdata.spark.runtime.session import spark_session as spark_session
    from sparkdata.spark.streaming.exporter import StreamExporter as StreamExporter
    from sparkdata.spark.verbs.registering import register as register
    from sparkdata.transforms.augmentation import CenterCrop as CenterCrop
    from sparkdata.transforms.augmentation import HorizontalFlip as HorizontalFlip
    from sparkdata.transforms.augmentation import PadToBatch as PadToBatch
    from sparkdata.transforms.augmentation import RandomCrop as RandomCrop
    from sparkdata.transforms.augmentation import RandomResizedCrop as RandomResizedCrop
    from sparkdata.transforms.augmentation import Resize as Resize
    from sparkdata.transforms.augmentation import VerticalFlip as VerticalFlip
    from sparkdata.transforms.colour import ColorJitter as ColorJitter
    from sparkdata.transforms.colour import RandomErasing as RandomErasing
    from sparkdata.transforms.normalizers import (
        ImagePreProcessingScaler as ImagePreProcessingScaler,
    )
    from sparkdata.transforms.normalizers import NormalizerMinMaxScaler as NormalizerMinMaxScaler
    from sparkdata.transforms.normalizers import NormalizerStandardize as NormalizerStandardize
    from sparkdata.transforms.normalizers import VGG16ImagePreProcessor as VGG16ImagePreProcessor
    from sparkdata.transforms.per_image import PerImage as PerImage
    from sparkdata.transforms.serializer import NormalizerSerializer as NormalizerSerializer

# A name's module is imported on first use, so that loading never pays for Spark or a device.
_MODULES = {
    "dl4j.array_files": "read_array write_array",
    "model.containers": "DataSet MultiDataSet",
    "model.jagged": "Jagged",
    "errors": "CommitUnknownError DataError ExistsError FormatError NotFoundError SetupError"
    " SparkDataError SparkDataWarning StorageError UsageError WorkerError",
    "exports.export": "Export open_export",
    "encoding.specs.categorical": "Categorical",
    "encoding.specs.media": "Audio Boxes Image Mask",
    "encoding.specs.numbers": "Array Numeric Sequence",
    "encoding.specs.text": "Bytes Chat Pack Text Tokens",
    "encoding.subset": "Subset",
    "sources.inputs": "CollectionInputSplit FileSplit NumberedFileInputSplit",
    "dl4j.readers.base": "RecordReader",
    "dl4j.readers.csv": "CSVRecordReader CSVSequenceRecordReader",
    "dl4j.readers.lines": "FileRecordReader LineRecordReader RegexLineRecordReader",
    "dl4j.readers.jackson": "JacksonRecordReader",
    "dl4j.readers.libsvm": "LibSvmRecordReader",
    "dl4j.readers.delta": "DeltaReader",
    "dl4j.readers.images": "ImageRecordReader",
    "dl4j.readers.tar": "TarReader",
    "dl4j.labels": "ParentPathLabelGenerator",
    "transforms.augmentation": "CenterCrop HorizontalFlip RandomCrop RandomResizedCrop Resize"
    " PadToBatch VerticalFlip",
    "transforms.normalizers": "ImagePreProcessingScaler NormalizerMinMaxScaler"
    " NormalizerStandardize VGG16ImagePreProcessor",
    "transforms.colour": "ColorJitter RandomErasing",
    "transforms.per_image": "PerImage",
    "transforms.serializer": "NormalizerSerializer",
    "loader.data_loader": "DataLoader",
    "loader.mix": "mix",
    "loader.mapstyle.collate": "pad_collate",
    "dl4j.iterators.records": "RecordReaderDataSetIterator",
    "dl4j.iterators.sequences": "SequenceRecordReaderDataSetIterator",
    "dl4j.iterators.multi": "RecordReaderMultiDataSetIterator",
    "dl4j.iterators.asynchronous": "AsyncDataSetIterator AsyncMultiDataSetIterator",
    "dl4j.standard.iterators": "CifarDataSetIterator EmnistDataSetIterator IrisDataSetIterator"
    " MnistDataSetIterator",
    "spark.runtime.session": "spark_session",
    "dispatch": "export",
    "spark.dl4j.datasets": "read_datasets to_datasets",
    "spark.dl4j.mini_batches": "MiniBatchFunction RDDMiniBatches",
    "spark.dl4j.datavec": "DataVecDataSetFunction",
    "spark.dl4j.datavec_sequences": "DataVecSequenceDataSetFunction"
    " DataVecSequencePairDataSetFunction",
    "spark.dl4j.exporters": "DataSetExportFunction StringToDataSetExportFunction",
    "spark.streaming.exporter": "StreamExporter",
    "spark.verbs.registering": "register",
    "spark.jobs.executors": "run_on_executors",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    errors = import_module(f"{__name__}.errors")
    try:
        with errors.naming_extras(f"sd.{name}"):
            value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except errors.SetupError as error:
        return errors.unavailable(name, str(error))
    return value


def __dir__() -> list[str]:
    return __all__
