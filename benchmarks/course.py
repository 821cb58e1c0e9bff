"""Time each control, notebook and command: python benchmarks/course.py [SOURCE] [--only PART ...]

SOURCE is anything that bkit.load reads, or a number of simulated ratings. The notebooks run one by
one from an empty cache, so a fit that several share is paid for by the first.
`--reproduce 00 01` runs just those, in one command.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

import ipywidgets as w
import polars as pl
from harness import report, timed, watched

import bkit
from bkit import course
from bkit.course import live, notebooks, widgets


def moves(control):
    """Values to try, ending where the control began."""
    if isinstance(control, w.Checkbox):
        return [not control.value, control.value]
    if isinstance(control, w.FileUpload):
        return []
    if isinstance(control, w.Text):
        return ["the", "1", ""]
    values = [option[1] if isinstance(option, tuple) else option for option in control.options]
    return [value for value in (values[1], values[-1]) if value != control.value] + [control.value]


def controls(_):
    ratings = course.ratings()
    split = ratings.prize_split()
    members = {f"SVD {f}": bkit.svd(f).using(epochs=2) for f in range(1, 13)}
    probe, hidden = bkit.probe_predictions(members, split), bkit.predictions(members, split)
    svd, knn = bkit.svd(50).fit(split), bkit.GlobalEffects(2).then(bkit.KNN()).fit(split)
    panels = {
        widgets.builder: (split,),
        widgets.timeline: (split,),
        widgets.film_map: (svd,),
        widgets.rater: (knn, ratings),
        widgets.blender: (probe, split.probe, hidden, split.hidden),
    }
    for model in (bkit.asymmetric_svd(2), bkit.svdpp3(2) + bkit.GlobalNgbr(2)):  # compiles
        model.fit(bkit.simulate(2000))
    for panel, arguments in panels.items():
        with patch.object(live, "show") as show:
            panel(*arguments)
        knobs = show.call_args.kwargs["live"].children[0].children
        seconds = [timed(setattr, k, "value", value)[1] for k in knobs for value in moves(k)]
        if panel is widgets.builder:  # its largest model
            for knob in knobs:
                most = True if isinstance(knob, w.Checkbox) else knob.options[-1]
                seconds.append(timed(setattr, knob, "value", most)[1])
        report(panel.__name__, median=median(seconds), slowest=max(seconds))


def command(folder, *words):
    run = [sys.executable, "-m", "bkit", *words]
    (printed, peak), seconds = timed(lambda: watched(run, cwd=folder))
    print(printed, end="", file=sys.stderr)
    report(f"bkit {' '.join(words)}", seconds=seconds, peak_gb=peak)


def pages(folder):
    for notebook in notebooks.find():
        command(folder, "reproduce", notebook.name[:2])
    command(folder, "reproduce")


def commands(folder):
    command(folder, "lab", "--student", "homework")
    command(folder, "prize", "make", "prize")
    pairs = pl.read_csv(folder / "prize" / "students" / "qualifying.csv")
    for team in range(20):
        pairs.with_columns(prediction=team / 4).write_csv(folder / f"prize/submissions/{team}.csv")
    command(folder, "prize", "score", "prize", "--out", "board")
    command(folder, "cache")


if __name__ == "__main__":
    parts = {"controls": controls, "commands": commands, "notebooks": pages}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--reproduce", nargs="+", metavar="NN", help="just these, in one command")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in DIR, and leave it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        os.environ["BKIT_CACHE"] = str(folder / "cache")
        if args.source and args.source.isdecimal():
            bkit.simulate(int(args.source), seed=7).frame.write_parquet(
                folder / "simulated.parquet"
            )
            args.source = folder / "simulated.parquet"
        if args.source:
            os.environ["BKIT_DATA"] = str(Path(args.source).absolute())
        if args.reproduce:
            command(folder, "reproduce", *args.reproduce)
        for name in () if args.reproduce else args.only:
            parts[name](folder)
