"""Find the labels of a user's pieces, and stop where they seem to exist but are not read."""

from collections import Counter
from pathlib import Path

import datasets
from datasets.fingerprint import Hasher

from hub_cards.cache import cache_entry
from hub_cards.staging import staging

from .metadata import ANNOTATION_SUFFIXES, KNOWN_COLUMNS, UNUSED_TABLE, LabelOptions, looks_like_classes, path_metadata
from .sources import (
    Sources,
    cache_folder,
    cached_build,
    corpus_name,
    files_left_out,
    is_plain_folder,
    name_sources,
    open_dataset,
)
from .spelling import is_missing, label_key, usual_spellings
from .tables import column_name

_USE_TRACKS = "--tracks labels notes by their track names instead"


def labelled_sources(data: str, labels: LabelOptions) -> Sources:
    """Return the corpora of a folder or a dataset, with their `label` column filled as the options say."""
    sources = name_sources([data])
    if labels.table:
        if not is_plain_folder(data):
            raise ValueError(f"--labels describes a folder of MIDI files, but {data} is a dataset")
        return {corpus_name(data): str(cached_build(Path(data), labels))}
    if not labels.column:
        return sources
    return {
        name: str(cached_build(Path(source), labels) if is_plain_folder(source) else _relabel(source, labels.column))
        for name, source in sources.items()
    }


def count_labels(sources: Sources) -> Counter[str]:
    """Count the pieces of each label. Those that have none are counted under the empty string."""
    return Counter(label for source in sources.values() for label in _column(open_dataset(source), "label"))


def refuse_unread_labels(data: str, sources: Sources) -> None:
    """Stop if pieces without labels have a column, a table or subfolders that may have been meant as labels."""
    for source in sources.values():
        splits = open_dataset(source)
        features = next(iter(splits.values())).features
        columns = [
            name
            for name, kind in features.items()
            if name not in (*KNOWN_COLUMNS, *ANNOTATION_SUFFIXES, "midi")
            and isinstance(kind, datasets.Value | datasets.ClassLabel)
            and looks_like_classes([*filter(None, _column(splits, name))])
        ]
        if columns:
            choices = " or ".join(columns)
            raise ValueError(f"{data} has no column label: choose {choices} with --label-column; {_USE_TRACKS}")
        if tables := [name for name, reason in files_left_out(source).items() if reason == UNUSED_TABLE]:
            raise ValueError(f"{data} has no labels: to read them from {tables[0]}, pass it as --labels; {_USE_TRACKS}")
    subfolders = [
        name if len(sources) > 1 else path_metadata(file_name)["label"]
        for name, source in sources.items()
        for file_name in _column(open_dataset(source), "file_name")
    ]
    if looks_like_classes([*filter(None, subfolders)]):
        raise ValueError(
            f"the subfolders of {data} may be classes, but its metadata.csv has no column label: add one; {_USE_TRACKS}"
        )


def _column(splits: datasets.DatasetDict, name: str) -> list[str]:
    """Return a column of all the splits as text, with an empty string for what is missing."""
    return [cell for split in splits.values() for cell in _cells(split, name)]


def _cells(split: datasets.Dataset, name: str) -> list[str]:
    if name not in split.column_names:
        return [""] * len(split)
    if isinstance(classes := split.features[name], datasets.ClassLabel):
        return ["" if index is None or index < 0 else classes.int2str(index) for index in split[name][:]]
    return ["" if cell is None else str(cell) for cell in split[name][:]]


def _relabel(source: str, column: str) -> Path:
    """Return a cached copy of a dataset whose labels are one of its columns."""
    splits = open_dataset(source)
    names = {column_name(name): name for name in next(iter(splits.values())).column_names}
    if column not in names:
        raise ValueError(f"{source} has no column {column}; it has {', '.join(names)}")
    usual = usual_spellings((cell for cell in _column(splits, names[column]) if not is_missing(cell)), label_key)
    copy = cache_entry(cache_folder(), f"labelled-{Hasher.hash([splits.cache_files, column, usual])}") / "dataset"
    if not all((copy / f"data/{name}-00000.parquet").exists() for name in splits):
        with staging(copy) as staged:
            (staged / "data").mkdir()
            for name, split in splits.items():
                labels = [usual.get(cell) or None for cell in _cells(split, names[column])]
                unlabelled = split.remove_columns([*{"label"}.intersection(split.column_names)])
                labelled = unlabelled.add_column("label", labels, feature=datasets.Value("string"))
                labelled.to_parquet(staged / f"data/{name}-00000.parquet")
    return copy
