"""Load a simulated archive in the Netflix Prize's layout, beside a pandas reader of the same file.

    python benchmarks/loading.py FOLDER [--ratings 100_000_000]

The archive is written to FOLDER once and kept. Each step runs in a process of its own, whose
memory is sampled from outside; times leave out imports and compilation.
"""

import argparse
import gzip
import io
import multiprocessing
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import report, watched

import bkit
from bkit.support.arrays import group


def add(tar, name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))


def write(path, n):
    """`n` ratings, with Probe and qualifying pairs at random, in the Prize's proportions."""
    ratings = bkit.simulate(n + n // 35)
    rng = np.random.default_rng(0)
    customers = np.sort(rng.choice(5 * len(ratings.users), len(ratings.users), replace=False)) + 1
    start, order = group(ratings.i, len(ratings.items))
    role = np.zeros(len(ratings), np.uint8)  # training, Probe, qualifying
    held = rng.choice(len(ratings), n // 35 + n // 70, replace=False)
    role[held[: n // 35]], role[held[n // 35 :]] = 2, 1
    titles, probe, qualifying = [], [], []

    def block(movie, frame):
        return f"{movie}:\n{frame.write_csv(include_header=False)}".encode() if len(frame) else b""

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with tarfile.open(Path(scratch, "training_set.tar"), "w") as inner:
            for movie in range(1, len(start)):
                rows = order[start[movie - 1] : start[movie]]
                if not (role[rows] < 2).any():
                    continue
                stars, date = ratings.r[rows].astype(int), pl.Series(ratings.t[rows]).cast(pl.Date)
                frame = pl.DataFrame({"u": customers[ratings.u[rows]], "r": stars, "t": date})
                known = block(movie, frame.filter(role[rows] < 2))
                add(inner, f"training_set/mv_{movie:07}.txt", known)
                probe.append(block(movie, frame.filter(role[rows] == 1).select("u")))
                qualifying.append(block(movie, frame.filter(role[rows] == 2).drop("r")))
                titles.append(f"{movie},2000,Simulated film, number {movie}\n".encode())
        draft = Path(scratch, path.name)
        with tarfile.open(draft, "w:gz", compresslevel=1) as outer:
            outer.add(Path(scratch, "training_set.tar"), "download/training_set.tar")
            for name, blocks in (
                ("movie_titles", titles),
                ("probe", probe),
                ("qualifying", qualifying),
            ):
                add(outer, f"download/{name}.txt", b"".join(blocks))
        draft.replace(path)


def archive(folder, n):
    """The archive of `n` ratings in `folder`, written by a process of its own if it is missing."""
    path = folder / f"simulated-{n}.tar.gz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (path, n))
    return path


def with_pandas(path):
    """The ratings alone, in small types: no titles, no Probe, no checks."""
    import pandas as pd

    frames, types = [], {"user": "int32", "rating": "int8", "date": "str"}
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as outer:
        training = next(member for member in outer if member.name.endswith(".tar"))
        with tarfile.open(fileobj=outer.extractfile(training), mode="r|") as inner:
            for member in inner:
                movie, text = inner.extractfile(member).read().split(b":\n")
                frame = pd.read_csv(io.BytesIO(text), names=list(types), dtype=types)
                frame["date"] = pd.to_datetime(frame["date"], format="%Y-%m-%d", cache=False)
                frame["item"] = np.int16(movie)
                frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def step(name, path):
    """Runs in the child. Prints the seconds, and two totals on which the readers must agree."""
    if name == "pandas":
        import pandas  # noqa: F401
    else:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "mv_0000001.txt").write_text("1:\n1,1,2005-01-01\n")
            bkit.load(Path(scratch, "mv_0000001.txt"))
    begin = time.perf_counter()
    stars = with_pandas(path)["rating"].to_numpy() if name == "pandas" else bkit.load(path).r
    print(time.perf_counter() - begin, len(stars), int(stars.sum(dtype=np.float64)))


def measure(name, cache):
    command = [sys.executable, *sys.argv, "--step", name]
    printed, peak = watched(command, env=os.environ | {"BKIT_CACHE": cache})
    return peak, *map(float, printed.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ratings", type=int, default=5_000_000)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    args = parser.parse_args()
    path = archive(args.folder, args.ratings)
    if args.step:
        sys.exit(step(args.step, path))
    with tempfile.TemporaryDirectory(dir=args.folder) as cache:
        runs = {name: measure(name, cache) for name in ("bkit", "bkit again", "pandas")}
    for name, (peak, seconds, rows, _) in runs.items():
        report(name, ratings=int(rows), seconds=seconds, peak_gb=peak)
    assert len({run[2:] for run in runs.values()}) == 1, "the readers disagree"
    report("bkit against pandas", times_as_fast=runs["pandas"][1] / runs["bkit"][1])
