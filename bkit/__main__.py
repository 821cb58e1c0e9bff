"""`python -m bkit` is the `bkit` command."""

from bkit.cli import main

raise SystemExit(main())
