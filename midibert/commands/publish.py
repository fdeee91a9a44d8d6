"""`midibert publish`."""

from argparse import Namespace

from ..publishing import publish


def run(args: Namespace) -> int:
    """Upload, or list what would be uploaded."""
    done = publish(args.namespace, args.model, args.dataset, args.space, args.public, args.dry_run, args.force)
    for own in done:
        size = f"{len(own.files)} files, {sum(own.files.values()) / 1e6:.1f} MB"
        seen = "public" if args.public else "private"
        print(f"{'Would upload' if args.dry_run else 'Uploaded'} the {seen} {own.kind} {own.id}: {size}")
    return 0
