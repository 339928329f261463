"""What runs in the containers of both sides, and how its output is read."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from bench.samples import Samples

# Where a container has its volume or its host folder.
DATA = "/srv"
DISK_SIZE = "4G"
SAMPLES = 3
FILES = 5000


class Place(Enum):
    LAYER = "layer"
    VOLUME = "volume"
    FOLDER = "folder"


@dataclass(frozen=True)
class Load:
    name: str
    place: Place
    script: str
    # The samples in one container's output: nanoseconds for each file, request or build.
    read: Callable[[str], list[float]]
    containers: int

    @property
    def command(self) -> list[str]:
        return ["bash", "-ec", self.script]

    @property
    def counts_instructions(self) -> bool:
        """The clock of a guest that counts them leaps while it waits for a device."""
        return self.place is Place.LAYER

    def samples(self, outputs: Sequence[str]) -> Samples:
        """Takes the output of each container that ended well."""
        try:
            samples = [sample for output in outputs for sample in self.read(output)]
        except (ValueError, LookupError, ZeroDivisionError) as error:
            print(f"{self.name}: {error!r} in:", *outputs, sep="\n", file=sys.stderr)
            return []
        return [*map(round, samples)] if len(samples) == SAMPLES else []


# The layer is not durable, so neither side syncs.
FS_MARK = f"""LD_PRELOAD=/usr/lib/monotonic.so \
    fs_mark -d /var/tmp/files -n {FILES} -s 10240 -S 0 -k -l /dev/null"""


def _read_fs_mark(output: str) -> list[float]:
    rate = re.findall(rf"^ *\d+ +{FILES} +\d+ +([\d.]+) ", output, re.MULTILINE)[0]
    return [1e9 / float(rate)]


def _fio(pattern: str, is_direct: bool) -> Load:
    """Each row lays out a new file, so that it does not depend on the rows before it."""
    size = "4k" if pattern.startswith("rand") else "1m"
    way = "--direct=1 --time_based" if is_direct else f"--end_fsync={int('write' in pattern)}"
    sample = f"--name=sample --stonewall --rw={pattern} --bs={size} --runtime=1s {way} "
    # With create_serialize, fio would lay the file out once more, before the first job.
    script = f"""fio --output-format=json --eta=never --max-jobs={SAMPLES + 1} \
        --filename={DATA}/file --size=256m --ioengine=psync --clocksource=clock_gettime \
        --disk_util=0 --fallocate=none --create_serialize=0 \
        --name=layout --rw=write --bs=1m --end_fsync=1 {sample * SAMPLES}
        rm {DATA}/file"""
    name = f"fio_{pattern}" if is_direct else f"fio_{pattern}_buffered"
    return Load(name, Place.VOLUME, script, _read_fio, 1)


def _read_fio(output: str) -> list[float]:
    # Warnings may come before the report, or after it.
    report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    jobs = [job for job in report["jobs"] if job["jobname"] == "sample"]
    sums = [job["read"] if job["read"]["total_ios"] else job["write"] for job in jobs]
    return [1e6 * each["runtime"] / each["total_ios"] for each in sums]


BUILD = f"""cd {DATA}
    rm -f *.o *.d *.so squeeze
    start=$EPOCHREALTIME
    make --silent -j4
    echo built from $start to $EPOCHREALTIME"""


def _read_build(output: str) -> list[float]:
    start, end = re.findall(r"built from (\S+) to (\S+)", output)[0]
    return [1e9 * (float(end) - float(start))]


PATTERNS = ["read", "write", "randread", "randwrite"]
LOADS = [
    Load("fs_mark", Place.LAYER, FS_MARK, _read_fs_mark, SAMPLES),
    *(_fio(pattern, is_direct) for is_direct in (True, False) for pattern in PATTERNS),
    Load("c_build_in_folder", Place.FOLDER, BUILD, _read_build, SAMPLES),
]
