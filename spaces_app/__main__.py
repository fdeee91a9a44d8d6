"""The `midibert-demo` command."""

import os
import signal
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path


def main(argv: Sequence[str] | None = None) -> None:
    """Serve the page until it is stopped."""
    parser = ArgumentParser(prog="midibert-demo", description="Serve MidiBERT's page. Gradio's own variables apply.")
    add, listed = parser.add_argument, os.environ.get("MIDIBERT_MODELS", "")
    add("--model", action="append", metavar="NAME", help="offer this folder or Hub id too; repeatable")
    add("--ratings", type=Path, metavar="FILE", help="where listeners' ratings are kept (default: ratings.jsonl)")
    add("--host", help="the address to listen on (default: 127.0.0.1, which is this machine alone)")
    add("--port", type=int, help="(default: the first free one from 7860)")
    add("--open", action="store_true", help="open the page in a browser")
    parser.set_defaults(ratings=os.environ.get("MIDIBERT_RATINGS", "ratings.jsonl"))
    args = parser.parse_args(argv)
    if not all(map(find_spec, ("gradio", "midirenderer", "verovio"))):
        parser.exit(1, f"{parser.prog}: install the demo's libraries first: pip install '.[demo]'\n")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are removed
    os.makedirs(scratch := os.environ.get("GRADIO_TEMP_DIR") or tempfile.gettempdir(), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="midibert-demo-", dir=scratch) as uploads:
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        try:
            from .app import serve  # noqa: PLC0415
            from .models import Models  # noqa: PLC0415  (The libraries read their variables when they are imported.)

            models = Models(args.model or [name.strip() for name in listed.split(",") if name.strip()])
            serve(models, args.ratings, args.host, args.port, args.open)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{parser.prog}: {error}\n")
        except KeyboardInterrupt:
            parser.exit(130)


if __name__ == "__main__":
    main()
