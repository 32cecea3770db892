"""Iterable datapipes: PyTorch's own, and those that torchdata 0.9 adds."""

from torch.utils.data import IterDataPipe
from torch.utils.data.datapipes.iter import (
    Batcher,
    Collator,
    Concater,
    Demultiplexer,
    FileLister,
    FileOpener,
    Filter,
    Forker,
    Grouper,
    IterableWrapper,
    Mapper,
    Multiplexer,
    RoutedDecoder,
    Sampler,
    ShardingFilter,
    Shuffler,
    StreamReader,
    UnBatcher,
    Zipper,
)

from feedline.torchdata._operators import (
    archives,
    batching,
    columns,
    counting,
    disk_cache,
    joining,
    map_style,
    mapping,
    running,
    splitting,
    storage,
    text,
    tfrecord,
)
from feedline.torchdata._operators.left_out import (
    AISFileLister,
    AISFileLoader,
    DataFrameMaker,
    GDriveReader,
    IoPathFileLister,
    IoPathFileOpener,
    IoPathSaver,
    ParquetDataFrameLoader,
    RarArchiveLoader,
    S3FileLister,
    S3FileLoader,
)

Bz2FileLoader = archives.Bz2FileLoaderIterDataPipe
Decompressor = archives.DecompressorIterDataPipe
Extractor = archives.DecompressorIterDataPipe
ShardExpander = archives.ShardExpanderIterDataPipe
TarArchiveLoader = archives.TarArchiveLoaderIterDataPipe
WebDataset = archives.WebDatasetIterDataPipe
XzFileLoader = archives.XzFileLoaderIterDataPipe
ZipArchiveLoader = archives.ZipArchiveLoaderIterDataPipe
BucketBatcher = batching.BucketBatcherIterDataPipe
InBatchShuffler = batching.InBatchShufflerIterDataPipe
MaxTokenBucketizer = batching.MaxTokenBucketizerIterDataPipe
Dropper = columns.DropperIterDataPipe
Flattener = columns.FlattenIterDataPipe
Rows2Columnar = columns.Rows2ColumnarIterDataPipe
Slicer = columns.SliceIterDataPipe
Cycler = counting.CyclerIterDataPipe
Enumerator = counting.EnumeratorIterDataPipe
Header = counting.HeaderIterDataPipe
IndexAdder = counting.IndexAdderIterDataPipe
LengthSetter = counting.LengthSetterIterDataPipe
Repeater = counting.RepeaterIterDataPipe
EndOnDiskCacheHolder = disk_cache.EndOnDiskCacheHolderIterDataPipe
OnDiskCacheHolder = disk_cache.OnDiskCacheHolderIterDataPipe
IterKeyZipper = joining.IterKeyZipperIterDataPipe
MapKeyZipper = joining.MapKeyZipperIterDataPipe
MultiplexerLongest = joining.MultiplexerLongestIterDataPipe
SampleMultiplexer = joining.SampleMultiplexerDataPipe
ZipperLongest = joining.ZipperLongestIterDataPipe
MapToIterConverter = map_style.MapToIterConverterIterDataPipe
BatchAsyncMapper = mapping.BatchAsyncMapperIterDataPipe
BatchMapper = mapping.BatchMapperIterDataPipe
FlatMapper = mapping.FlatMapperIterDataPipe
ShuffledFlatMapper = mapping.ShuffledFlatMapperIterDataPipe
ThreadPoolMapper = mapping.ThreadPoolMapperIterDataPipe
FullSync = running.FullSyncIterDataPipe
InMemoryCacheHolder = running.InMemoryCacheHolderIterDataPipe
PinMemory = running.PinMemoryIterDataPipe
Prefetcher = running.PrefetcherIterDataPipe
ShardingRoundRobinDispatcher = running.ShardingRoundRobinDispatcherIterDataPipe
RandomSplitter = splitting.RandomSplitterIterDataPipe
RoundRobinDemultiplexer = splitting.RoundRobinDemultiplexerIterDataPipe
UnZipper = splitting.UnZipperIterDataPipe
FSSpecFileLister = storage.FSSpecFileListerIterDataPipe
FSSpecFileOpener = storage.FSSpecFileOpenerIterDataPipe
FSSpecSaver = storage.FSSpecSaverIterDataPipe
HashChecker = storage.HashCheckerIterDataPipe
HttpReader = storage.HTTPReaderIterDataPipe
HuggingFaceHubReader = storage.HuggingFaceHubReaderIterDataPipe
OnlineReader = storage.HTTPReaderIterDataPipe
Saver = storage.SaverIterDataPipe
CSVDictParser = text.CSVDictParserIterDataPipe
CSVParser = text.CSVParserIterDataPipe
JsonParser = text.JsonParserIterDataPipe
LineReader = text.LineReaderIterDataPipe
ParagraphAggregator = text.ParagraphAggregatorIterDataPipe
TFRecordLoader = tfrecord.TFRecordLoaderIterDataPipe

__all__ = [
    "AISFileLister",
    "AISFileLoader",
    "BatchAsyncMapper",
    "BatchMapper",
    "Batcher",
    "BucketBatcher",
    "Bz2FileLoader",
    "CSVDictParser",
    "CSVParser",
    "Collator",
    "Concater",
    "Cycler",
    "DataFrameMaker",
    "Decompressor",
    "Demultiplexer",
    "Dropper",
    "EndOnDiskCacheHolder",
    "Enumerator",
    "Extractor",
    "FSSpecFileLister",
    "FSSpecFileOpener",
    "FSSpecSaver",
    "FileLister",
    "FileOpener",
    "Filter",
    "FlatMapper",
    "Flattener",
    "Forker",
    "FullSync",
    "GDriveReader",
    "Grouper",
    "HashChecker",
    "Header",
    "HttpReader",
    "HuggingFaceHubReader",
    "InBatchShuffler",
    "InMemoryCacheHolder",
    "IndexAdder",
    "IoPathFileLister",
    "IoPathFileOpener",
    "IoPathSaver",
    "IterDataPipe",
    "IterKeyZipper",
    "IterableWrapper",
    "JsonParser",
    "LengthSetter",
    "LineReader",
    "MapKeyZipper",
    "MapToIterConverter",
    "Mapper",
    "MaxTokenBucketizer",
    "Multiplexer",
    "MultiplexerLongest",
    "OnDiskCacheHolder",
    "OnlineReader",
    "ParagraphAggregator",
    "ParquetDataFrameLoader",
    "PinMemory",
    "Prefetcher",
    "RandomSplitter",
    "RarArchiveLoader",
    "Repeater",
    "RoundRobinDemultiplexer",
    "RoutedDecoder",
    "Rows2Columnar",
    "S3FileLister",
    "S3FileLoader",
    "SampleMultiplexer",
    "Sampler",
    "Saver",
    "ShardExpander",
    "ShardingFilter",
    "ShardingRoundRobinDispatcher",
    "ShuffledFlatMapper",
    "Shuffler",
    "Slicer",
    "StreamReader",
    "TFRecordLoader",
    "TarArchiveLoader",
    "ThreadPoolMapper",
    "UnBatcher",
    "UnZipper",
    "WebDataset",
    "XzFileLoader",
    "ZipArchiveLoader",
    "Zipper",
    "ZipperLongest",
]
