"""What a command does with each file: answer, and write the output and the picture that were asked for."""

import io
import os
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_midibert.blocks.parallel import parallel_map
from tokenization.midi.finding import MIDI_SUFFIXES, InputFile
from tokenization.midi.reading import read_bytes

from .outputs import Outputs
from .report import Answer, printable, report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN_MIDI_SUFFIXES = tuple(suffix for suffix in MIDI_SUFFIXES if suffix != ".rmi")  # Output has no RIFF wrapper.
PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class FileJob:
    """The inputs of a command, and its `-o`, `--plot` and `--force`.

    The output's name must have one of `suffixes`, or none, and the picture's one of `picture_suffixes`. Files in a
    folder get the first of each.
    """

    def __init__(
        self,
        args: Namespace,
        suffixes: Sequence[str] = PLAIN_MIDI_SUFFIXES,
        picture_suffixes: Sequence[str] = PICTURE_SUFFIXES,
    ) -> None:
        self.output, self.plot, self.as_json = getattr(args, "output", None), getattr(args, "plot", None), args.json
        self.suffixes, self.picture_suffixes = suffixes, picture_suffixes
        self.outputs = Outputs(args.files, self.output, args.force)
        self.inputs = self.outputs.inputs
        self._check_target(self.output, "output", suffixes, suffix_needed=False)
        self._check_target(self.plot, "picture", picture_suffixes, suffix_needed=True)

    def run(
        self,
        answer: Callable[[bytes], Answer],
        describe: Callable[[Answer, str], str],
        draw: Callable[[Answer, str], Figure] | None = None,
        edit: Callable[[bytes, Answer], bytes] | None = None,
        render: Callable[[bytes, str], bytes] | None = None,
    ) -> int:
        """Answer for several files at once, and write and report them in order. Return the exit status.

        `answer` and then `edit`, which makes the output from the input and its answer with `"file"`, run in worker
        threads. The picture is made in this thread: by `draw` from the answer and a title, or by `render` from the
        output and a format such as "svg".
        """

        def work(source: InputFile) -> tuple[Answer, bytes]:
            paths, data = self.paths(source), read_bytes(source.path)
            result = answer(data)
            writes = "output" in paths or (render and paths)
            return result, edit(data, result | {"file": source.path}) if edit and writes else b""

        def finish(source: InputFile) -> Answer:
            result, output = next(pending).result()
            paths = self.paths(source)
            if "output" in paths:
                self.outputs.write(paths["output"], output)
            if plot := paths.get("plot"):
                image_format = plot.suffix[1:].lower()
                if render:
                    self.outputs.write(plot, render(output, image_format))
                elif draw:
                    self.outputs.write(plot, picture(draw(result, printable(source.relative.name)), image_format))
            return result | {kind: str(path) for kind, path in paths.items()}

        with closing(parallel_map(work, [source for source in self.inputs if not source.problem])) as pending:
            return report(self.inputs, finish, describe, self.as_json)

    def paths(self, source: InputFile, tag: str = "") -> dict[str, Path]:
        """Return where an input's "output" and "plot" may be written, with `tag` before their suffixes."""
        paths, place = {}, self.outputs.place
        if self.output:
            paths["output"] = place(self.output, source, self.suffixes)
        if self.plot is True and self.output:
            paths["plot"] = paths["output"].with_suffix(self.picture_suffixes[0])
        elif self.plot:
            paths["plot"] = place("." if self.plot is True else self.plot, source, self.picture_suffixes)
        paths = {kind: path.with_stem(path.stem + tag) for kind, path in paths.items()}
        for path in paths.values():
            self.outputs.check(path)
        return paths

    def _check_target(self, target: str | bool | None, role: str, suffixes: Sequence[str], suffix_needed: bool) -> None:
        if not target or not isinstance(target, str):
            return
        if not self.outputs.is_folder(target):
            if (suffix := Path(target).suffix.lower()) not in suffixes and (suffix or suffix_needed):
                raise ValueError(f"cannot write {target}: the {role}'s name must end in one of {', '.join(suffixes)}")
        elif os.path.isfile(target):
            raise ValueError(f"{target} is a file, but several inputs need a folder")


def draw_roll(result: Answer, title: str) -> Figure:
    """Draw the notes of a result."""
    from ..plots.piano_roll import draw_piano_roll  # noqa: PLC0415  (matplotlib takes a while to import)

    return draw_piano_roll(result["notes"], title)


def picture(figure: Figure, image_format: str) -> bytes:
    """Return a figure as a file of a format such as "png"."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=image_format)
    return file.getvalue()
