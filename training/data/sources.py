"""Open a Hub dataset, a built dataset or a plain folder of MIDI files through `datasets`."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import datasets
import pyarrow.parquet as pq
from filelock import FileLock
from huggingface_hub import HfApi, RepoFile
from huggingface_hub.utils import httpx

from hub_cards.cache import cache_entry
from hub_cards.dataset_card import DATASET_FORMAT
from hub_cards.loading import is_hub_id
from hub_cards.manifest import file_digest
from tokenization.midi.finding import MIDI_SUFFIXES, find_inputs

from .building import LEFT_OUT, MARK, build_dataset
from .code_digests import builder_digest, reader_digest
from .metadata import DEFAULT_LABELS, SPLIT_NAMES, LabelOptions, find_table, list_pieces, piece_files

Sources = dict[str, str]  # a folder or a Hub id, by the corpus's name
_PARQUET_TAIL = 1 << 20  # bytes; the footer there has the size and the statistics of every column chunk


def name_sources(arguments: Sequence[str]) -> Sources:
    """Name each corpus after its folder or its repository. A folder of corpora stands for all of them."""
    sources: Sources = {}
    for argument in arguments:
        if not os.path.isdir(argument) and not is_hub_id(argument):
            raise ValueError(f"{argument} is neither a folder nor a Hub dataset id")
        for source in _inner_corpora(Path(argument)) or [argument]:
            if sources.setdefault(name := corpus_name(source), source) != source:
                raise ValueError(f"two corpora are named {name}: {sources[name]} and {source}")
    return sources


def corpus_name(source: str) -> str:
    """Return the last part of a folder's path or of a Hub id."""
    return os.path.basename(os.path.abspath(source))


def require_source(sources: Sources, name: str) -> str:
    """Return the corpus that a recipe asks for."""
    if name not in sources:
        raise ValueError(f"this needs a corpus named {name}, but the data has only {', '.join(sources)}")
    return sources[name]


def open_dataset(source: str, streaming: bool = False) -> datasets.DatasetDict | datasets.IterableDatasetDict:
    """Return the splits of a source. A plain folder is built into the cache of `datasets` once per change."""
    folder = Path(source)
    if not folder.is_dir():
        datasets.config.USE_PARQUET_EXPORT = False  # The files are parquet already, so no second host need be asked.
        try:
            splits = datasets.load_dataset(source, streaming=streaming)
        except OSError as error:
            raise ValueError(f"{source} is no folder, and the Hub cannot be reached or has no such dataset") from error
    else:
        if (folder / MARK).exists() and json.loads((folder / MARK).read_bytes())["format_version"] > DATASET_FORMAT:
            raise ValueError(f"{source} has a later format; upgrade MidiBERT to open it")
        built = built_folder(folder).resolve()
        state = reader_digest(), built, [path.stat().st_mtime_ns for path in sorted(built.glob("data/*.parquet"))]
        cache = cache_entry(cache_folder(), f"read-{_text_digest(state)}")
        splits = datasets.load_dataset(str(built), streaming=streaming, cache_dir=str(cache))
    if any(split.features and split.features.get("midi") != datasets.Value("binary") for split in splits.values()):
        raise ValueError(f"{source} has no column `midi` with the bytes of MIDI files")
    return splits


def is_plain_folder(source: str | Path) -> bool:
    """Tell a folder of MIDI files from a built dataset and from a Hub id."""
    folder = Path(source)
    if not folder.is_dir() or (folder / MARK).exists():
        return False
    shard = min(folder.glob("data/*.parquet"), default=None)
    return not shard or (not _has_midi_column(shard) and _has_midi(folder))


def files_left_out(source: str) -> dict[str, str]:
    """Return why each file of a plain folder, or of its cached build, is not among its splits."""
    built = cached_build(Path(source)) if is_plain_folder(source) else Path(source)
    return json.loads((built / LEFT_OUT).read_bytes()) if built.match("midibert/built-*/dataset") else {}


def built_folder(folder: Path) -> Path:
    """Return a dataset's folder, or for a folder of MIDI files the dataset that is built from it."""
    return cached_build(folder) if is_plain_folder(folder) else folder


def cache_folder() -> Path:
    """Return where datasets that are made from others' files are kept."""
    return Path(datasets.config.HF_DATASETS_CACHE, "midibert")


def cached_build(folder: Path, labels: LabelOptions = DEFAULT_LABELS) -> Path:
    """Return the dataset that this code builds from a folder as it is now."""
    listing = list_pieces(folder, labels)
    stats = [path.stat() for row in listing.rows for path in piece_files(folder, row) if path.exists()]
    files = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    state = DATASET_FORMAT, builder_digest(), str(folder.resolve()), listing, files
    built = cache_entry(cache_folder(), f"built-{_text_digest(state)}") / "dataset"
    with FileLock(built.with_suffix(".lock")):
        if not (built / MARK).exists():
            build_dataset(folder, built, force=True, labels=labels.table, label_column=labels.column)
    return built


def content_digest(source: str) -> str | None:
    """Identify a source's data, wherever it lies and whenever it was copied. None if the Hub cannot be asked."""
    folder = Path(source)
    if is_plain_folder(folder):
        rows = list_pieces(folder).rows
        files = (path for row in rows for path in piece_files(folder, row))
        return _text_digest((rows, [file_digest(path) for path in files if os.access(path, os.R_OK)]))
    if folder.is_dir():
        return _text_digest([_parquet_digest(path) for path in sorted(folder.glob("data/*.parquet"))])
    try:
        tree = HfApi().list_repo_tree(source, repo_type="dataset", recursive=True)
        blobs = {file.path: file.blob_id for file in tree if isinstance(file, RepoFile)}
    except OSError, httpx.HTTPError:
        return None
    return _text_digest(sorted(blob for blob in blobs.items() if blob[0].endswith(".parquet")))


def _parquet_digest(path: Path) -> tuple[str, int, str]:
    """Identify a file without reading all of it, since a streamed corpus may be very large."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _PARQUET_TAIL, 0))
        return path.name, size, hashlib.sha256(file.read()).hexdigest()


def _text_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _inner_corpora(folder: Path) -> list[str]:
    """Return the subfolders that are corpora, unless the folder is one itself: it has MIDI files beside them."""
    if not is_plain_folder(folder) or find_table(folder):
        return []
    inner = {
        path
        for path in folder.glob("[!.]*/")
        if path.name.lower() not in SPLIT_NAMES and (find_table(path) or not is_plain_folder(path))
    }
    if not inner or any(_has_midi(path) for path in folder.glob("[!.]*") if path not in inner):
        return []
    return [str(path) for path in sorted(inner)]


def _has_midi_column(shard: Path) -> bool:
    try:
        return "midi" in pq.read_schema(shard).names
    except OSError, ValueError:
        return False


def _has_midi(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in MIDI_SUFFIXES
    return any(not found.problem for found in find_inputs([str(path)]))
