"""`midibert import`."""

from argparse import Namespace

from hub_cards.importing import import_checkpoint


def run(args: Namespace) -> int:
    """Write a Hub repository for a checkpoint of the MidiBERT authors."""
    print(f"Wrote {import_checkpoint(args.checkpoint, args.folder, args.labels, args.track_order, args.force)}")
    return 0
