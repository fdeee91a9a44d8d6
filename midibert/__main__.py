"""`python -m midibert`."""

from .cli import main

raise SystemExit(main())
