"""The limits that a container or a batch scheduler sets on Linux, through control groups v1 or v2."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes, or infinite."""
    limits = [
        limit
        for group in _groups("memory")
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
    ]
    return min(limits, default=math.inf)


def cpu_limit() -> float:
    """In cores' worth of time, or infinite."""
    limit = math.inf
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                limit = min(limit, quota / period)
    return limit


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all above it, whose limits bind too. A container may see only the top one."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = MOUNT / controller if controllers else MOUNT
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Leaves out "max" and -1, which stand for no limit."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
