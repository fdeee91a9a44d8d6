"""`midibert similar`."""

import json
from argparse import Namespace

from hub_cards import load_pipeline
from tokenization.midi.finding import InputFile, find_inputs

from ..files.csv_table import CsvTable, path_cell
from ..files.report import Answer, list_left_out, printable, report
from ..search.duplicates import find_duplicates
from ..search.library import Library

_MATCH_COLUMNS = ("match", "score", "verdict")


def run(args: Namespace) -> int:
    """List the closest pieces to each file, or the groups of copies and versions."""
    pipeline = load_pipeline(args.model, args.device, "midi-embedding")
    if args.duplicates:
        groups, unreadable = find_duplicates([*args.library, *args.files], pipeline)
        list_left_out(unreadable)
        if args.csv:
            table = CsvTable(("group", "kind"), dict)
            for number, group in enumerate(groups, 1):
                for member in ({"file": group["file"], "kind": "first"}, *group["matches"]):
                    print(table(member | {"group": number}, member["file"]))
            return 0
        for group in groups:
            print(json.dumps(group) if args.json else _describe(group, printable(group["file"])))
        if not groups and not args.json:
            print("No copies or versions were found")
        return 0
    library = Library(args.library, pipeline)
    list_left_out(library.unreadable)

    def search(source: InputFile) -> Answer:
        return {"matches": library.search(source.path, args.top)}

    ranks = range(1, min(args.top, len(library.files)) + 1)
    columns = [f"{field}_{rank}" for rank in ranks for field in _MATCH_COLUMNS]
    return report(find_inputs(args.files), search, CsvTable(columns, _cells) if args.csv else _describe, args.json)


def _cells(result: Answer) -> Answer:
    matches = (match | {"match": path_cell(match["file"])} for match in result["matches"])
    return {f"{field}_{rank}": match[field] for rank, match in enumerate(matches, 1) for field in _MATCH_COLUMNS}


def _describe(result: Answer, name: str) -> str:
    return "\n".join([name, *(printable(f"  {_judgement(match)}  {match['file']}") for match in result["matches"])])


def _judgement(match: Answer) -> str:
    if "kind" in match:
        return f"{match['kind']:<7}"
    verdict = f"version {match['same_song']:.0%}" if match["verdict"] == "version" else match["verdict"]
    return f"{match['score']:.3f}" + (f"  {verdict:<12}" if verdict else "")
