"""How many cores and how much memory this process may use. A container may allow less than all."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for quota, period in _read("cpu", "max", "cfs_quota_us", "cfs_period_us"):
        limits.append(math.ceil(int(quota) / int(period)))
    return min(limit or 1 for limit in limits)


def free_memory() -> int:
    free = [psutil.virtual_memory().available]
    names = "max", "current", "limit_in_bytes", "usage_in_bytes", "stat"
    for limit, used, *words in _read("memory", *names):
        stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        files = (stat.get(f"total_{k}", stat.get(k, 0)) for k in ("active_file", "inactive_file"))
        free.append(int(limit) - int(used) + sum(files))  # cached files count as used, but give way
    if psutil.LINUX:  # as `ulimit -v` and `ulimit -d` set them
        me = psutil.Process()
        held = me.memory_info()
        for kind, size in (psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data):
            if (most := me.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(most - size)
    return max(0, min(free))


def _read(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in the files that exist, for our control group and each above it (v1 or v2)."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    files = (CGROUPS / controllers / folder / f"{controller}.{n}" for n in names)
                    words = [word for f in files if f.exists() for word in f.read_text().split()]
                    if words and words[0].isdecimal():  # no limit is "max", or -1
                        yield words
