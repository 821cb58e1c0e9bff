"""`python -m bkit` is the `bkit` command."""

from bkit.course.cli import main

raise SystemExit(main())
