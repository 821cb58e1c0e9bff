"""The command line: bkit lab, reproduce, cache and prize."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

import bkit
from bkit.course import flags, output, ratings
from bkit.experiments import jobs
from bkit.support import checks, disk, parallel, paths

ENTRY = re.compile(r"[0-9a-f]{64}\.(zip|lock|bkit)|\.[0-9a-f]{32}\.part")  # a digest, or a draft


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if unknown and (options.run is not lab or options.student):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.jupyter = unknown
    try:
        for name in ("data", "jobs", "scheduler"):  # kernels get these through the environment
            if (value := getattr(options, name, None)) is not None:
                os.environ[f"BKIT_{name.upper()}"] = str(value)
        flags.export(options)
        parallel.limit_libraries()
        _anchor_paths()
        return options.run(options) or 0
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        print(f"bkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bkit: stopped. The finished fits are kept.", file=sys.stderr)
        return 130


def _anchor_paths() -> None:
    """A kernel starts in another folder, where a relative path would mean something else."""
    if (data := os.environ.get("BKIT_DATA")) and Path(data).expanduser().exists():
        os.environ["BKIT_DATA"] = str(Path(data).expanduser().absolute())
    os.environ["BKIT_CACHE"] = str(disk.cache_folder().absolute())


def lab(options: argparse.Namespace) -> None:
    from bkit.course import notebooks  # nbformat takes seconds to import

    print(ratings().reading)  # refuse a bad source now, rather than in the first cell
    folder = options.student or options.folder or Path("bkit-notebooks")
    other_data = bool(os.environ.get("BKIT_DATA"))
    if options.edit:
        if other_data or not paths.IN_CHECKOUT:
            raise ValueError("--edit works in a checkout, on the bundled ratings")
        folder = paths.NOTEBOOKS
    else:
        if folder.resolve() == paths.NOTEBOOKS.resolve():
            raise ValueError(f"{folder} holds the originals; choose another folder, or use --edit")
        if not options.student:
            notebooks.keep_from_git(folder, ["/[0-9][0-9]-*.ipynb", ".ipynb_checkpoints/"])
        for remark in notebooks.copy(folder, bool(options.student)):
            print(remark)
    if options.student:
        print(f"The notebooks without solutions are in {folder}.")
        return
    from jupyterlab.labapp import LabApp

    port = [f"--port={options.port}"] if options.port is not None else []
    hook = "--ContentsManager.pre_save_hook=bkit.course.notebooks.keep_pictures"
    # With -y, Ctrl-C stops Jupyter without a question.
    LabApp.launch_instance([str(folder.absolute()), "-y", hook, *port, *options.jupyter])


def reproduce(options: argparse.Namespace) -> None:
    from bkit.course import notebooks, reproduce

    checks.integer("--jobs", options.jobs, optional=True)
    chosen = notebooks.find(options.notebooks)
    if options.refresh and (os.environ.get("BKIT_DATA") or not paths.IN_CHECKOUT):
        raise ValueError("--refresh works in a checkout, on the bundled ratings")
    if address := os.environ.get("BKIT_SCHEDULER"):
        jobs.connect(address).close()  # refuse once, rather than in every notebook
    print(ratings().reading)
    failed = reproduce.reproduce(chosen, options.out, options.lecture)
    print(f"Open {options.out / 'index.html'}")
    if failed:
        raise ValueError(f"these notebooks stopped early: {', '.join(failed)}")
    if options.refresh:
        reproduce.refresh(chosen, options.out)


def show_cache(options: argparse.Namespace) -> None:
    """Only names that bkit makes are counted or deleted, wherever BKIT_CACHE points."""
    print(disk.cache_folder())
    for kind in ("predictions", "sources", "figures"):
        entries = [
            path for path in disk.cache_folder().glob(f"{kind}/*") if ENTRY.fullmatch(path.name)
        ]
        size = sum(path.stat().st_size for path in entries)
        number = sum(path.suffix != ".lock" for path in entries)
        for path in entries if options.clear else ():
            path.unlink(missing_ok=True)
        print(
            f"  {kind}: {number:,} {'deleted' if options.clear else 'stored'}, {size / 1e6:,.1f} MB"
        )
    if downloads := sorted(path.name for path in disk.cache_folder().glob("downloads/*")):
        print(f"  downloads, never deleted: {', '.join(downloads)}")


def make_prize(options: argparse.Namespace) -> None:
    from bkit.course import contest

    print(ratings().reading)
    contest.make(ratings(), options.folder, options.seed)
    print(f"Hand out {options.folder / 'students'} and nothing else.")
    print(f"Put each team's file in {options.folder / 'submissions'}.")


def score_prize(options: argparse.Namespace) -> None:
    from bkit.course import contest

    prize = contest.Contest(options.folder)
    if options.merge:
        first, second = options.merge
        board = prize.merge(first, second, options.submissions, options.reveal)
    else:
        board = prize.leaderboard(options.submissions, options.reveal)
    with pl.Config(
        tbl_rows=-1, tbl_formatting="NOTHING", float_precision=4, fmt_str_lengths=200,
        tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True,
    ):  # fmt: skip
        print(board.filter(pl.col("problem").is_null()).drop("problem"))
    for team, problem in board.select("team", "problem").drop_nulls().rows():
        print(f"{team} was not scored: {problem}")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        output.write_csv(board, options.out / "leaderboard.csv")
        (options.out / "leaderboard.png").write_bytes(output.png(contest.plot(board)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bkit", description=bkit.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(group: Any, name: str, run: Any, text: str) -> argparse.ArgumentParser:
        found = group.add_parser(name, help=text, description=text, allow_abbrev=False)
        found.set_defaults(run=run)
        return found

    p = command(
        commands, "lab", lab, "open the notebooks; other --name=value options go to Jupyter"
    )
    where = p.add_mutually_exclusive_group()
    where.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="work on copies here")
    where.add_argument("--edit", action="store_true", help="open the originals of a checkout")
    where.add_argument("--student", type=Path, metavar="DIR", help="only copy, without solutions")
    flags.add(p)
    p.add_argument("--port", type=int, help="Jupyter's port")

    p = command(commands, "reproduce", reproduce, "write the figures, tables, pages and slides")
    p.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="such as 04 07; default: all")
    flags.add(p)
    p.add_argument("--out", type=Path, default="results", metavar="DIR", help="default: results")
    p.add_argument("--jobs", type=int, metavar="N", help="fits at once; 1 keeps to one core")
    p.add_argument("--scheduler", metavar="ADDRESS", help="send the fits to this Dask cluster")
    deck: Any = {"default": paths.PAGES / "lecture.md", "metavar": "FILE"}
    p.add_argument("--lecture", type=Path, help="your own copy of %(default)s", **deck)
    p.add_argument("--refresh", action="store_true", help="also update notebooks/ and figures/")

    p = command(commands, "cache", show_cache, "show the stored predictions, parsed files and PDFs")
    p.add_argument("--clear", action="store_true", help="delete them")

    steps = command(commands, "prize", None, "run a contest for a class").add_subparsers(
        required=True, metavar="STEP"
    )
    p = command(steps, "make", make_prize, "write the students' files, and the answers apart")
    p.add_argument("folder", type=Path, metavar="DIR")
    flags.add(p)
    p.add_argument("--seed", type=int, help="chooses the split; default: a random, secret one")
    p = command(steps, "score", score_prize, "show the leaderboard")
    p.add_argument("folder", type=Path, metavar="DIR")
    p.add_argument("--submissions", type=Path, metavar="DIR", help="default: DIR/submissions")
    p.add_argument("--reveal", action="store_true", help="show Test, and rank by it")
    p.add_argument("--merge", nargs=2, metavar="TEAM", help="score two teams as one")
    p.add_argument("--out", type=Path, metavar="DIR", help="write leaderboard.csv and .png here")
    return parser
