"""Group the copies and versions in a collection."""

from collections import defaultdict
from typing import Any

from modeling_midibert import MidiEmbeddingPipeline
from tokenization.matching.versions import link_versions, notes_digest, phrase_hashes
from tokenization.midi.reading import read_bytes, read_notes
from tokenization.notes import Ints

from .collection import Paths, read_each
from .library import Library


def find_duplicates(
    places: Paths, pipeline: MidiEmbeddingPipeline | None = None
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return the groups, and the reason for each file that cannot be read.

    A group is its first `"file"`, and the others as `"matches"`. A match's `"kind"` is "copy" if it has the same
    notes as an earlier one, and otherwise "version".
    """
    library = Library(places, pipeline)
    fingerprints, unreadable = read_each(library.files, _fingerprints)
    digests, phrases = zip(*fingerprints.values(), strict=True)
    vectors = library.vectors[[file in fingerprints for file in library.files]]
    songs = library.pipeline.group_versions(vectors, link_versions(phrases, digests))
    groups, seen = defaultdict(list), set()
    for file, digest, song in zip(fingerprints, digests, songs, strict=True):
        groups[song].append({"file": file, "kind": "copy" if digest in seen else "version"})
        seen.add(digest)
    found = [{"file": first["file"], "matches": others} for first, *others in groups.values() if others]
    return found, library.unreadable | unreadable


def _fingerprints(path: str) -> tuple[str, Ints]:
    notes = read_notes(read_bytes(path))
    return notes_digest(notes), phrase_hashes(notes)
