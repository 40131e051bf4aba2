"""Race mlfast against its peers, and store the timings for `bench.report`."""

import argparse
import math
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import joblib
from cpuinfo import get_cpu_info

from bench.definitions import Entrant, Family, Workload
from bench.families import FAMILIES
from bench.handover import save_data
from bench.patience import limits_for
from bench.results import DEFAULT_FOLDER, Store, Timing
from bench.standing import Standing
from bench.table import progress_line, summary
from bench.workers import Workers

LIBRARIES = sorted(
    {entrant.library for family in FAMILIES.values() for entrant in family.entrants}
)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.race", description=__doc__)
    add = parser.add_argument
    add("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    add(
        "--match",
        type=re.compile,
        default="",
        metavar="REGEX",
        help="filter workloads by name",
    )
    add(
        "--only",
        nargs="+",
        choices=LIBRARIES,
        default=LIBRARIES,
        help="re-time these libraries",
    )
    add(
        "--skip",
        nargs="+",
        choices=LIBRARIES,
        default=[],
        help="leave these libraries out",
    )
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="real data (default: generated data alone)",
    )
    add(
        "--second-python",
        metavar="PATH",
        help="an interpreter that has scikit-learn-intelex",
    )
    add(
        "--results",
        type=Path,
        default=DEFAULT_FOLDER,
        metavar="FOLDER",
        help="stored timings",
    )
    add(
        "--budget",
        type=float,
        default=0.3,
        metavar="SECONDS",
        help="for an entrant's repeats",
    )
    add("--resume", action="store_true", help="time only what has no stored timing")
    add(
        "--stop-after",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="start no later row",
    )
    add("--list", action="store_true", help="print the selected workloads and exit")
    options = parser.parse_args(arguments)
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    if options.second_python:
        options.second_python = shutil.which(options.second_python)
        if options.second_python is None:
            parser.error("--second-python: no such program")
    return options


class Race:
    """One run of the command: times rows and stores them as they finish."""

    def __init__(self, options: argparse.Namespace, workers: Workers) -> None:
        self._options = options
        self._workers = workers
        self._deadline = monotonic() + options.stop_after
        self._began = datetime.now(UTC).isoformat(timespec="seconds")
        self._machine = (
            f"{get_cpu_info().get('brand_raw', 'CPU')}, {joblib.cpu_count()} cores"
        )

    def run(self, family: Family[Any], workloads: Sequence[Workload[Any]]) -> None:
        store = Store(self._options.results, family.name)
        standings = []
        for workload in workloads:
            timings = store.read(workload.name)
            if entrants := self._entrants(family, workload, timings):
                if monotonic() > self._deadline:
                    print("Out of time: continue with --resume.")
                    break
                timings = self._time_row(family, workload, entrants, timings)
                store.write(workload.name, timings)
                standings.append(Standing(workload, timings))
                print(progress_line(standings[-1]), flush=True)
        print(summary(standings))

    def _entrants(
        self, family: Family[Any], workload: Workload[Any], stored: Sequence[Timing]
    ) -> list[Entrant[Any]]:
        libraries = set(self._options.only) - set(self._options.skip)
        if self._options.resume:
            libraries -= {timing.library for timing in stored}
        return [
            e
            for e in family.entrants
            if e.library in libraries and e.enters(workload.job)
        ]

    def _time_row(
        self,
        family: Family[Any],
        workload: Workload[Any],
        entrants: Sequence[Entrant[Any]],
        stored: Sequence[Timing],
    ) -> list[Timing]:
        retimed = {entrant.library for entrant in entrants}
        timings = [timing for timing in stored if timing.library not in retimed]
        with TemporaryDirectory() as name:
            folder = Path(name)
            data = workload.load_from(self._options.data)
            save_data(data | family.reference(workload.job, data), folder)
            for entrant in entrants:
                limits = limits_for(entrant.library, timings, self._options.budget)
                timing = self._workers.time(family, workload, entrant, folder, limits)
                timings.append(replace(timing, machine=self._machine, race=self._began))
        return timings


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    with Workers(options.second_python) as workers:
        race = Race(options, workers)
        for family in map(FAMILIES.__getitem__, options.family):
            workloads = [
                workload
                for workload in family.workloads
                if options.match.search(workload.name)
                and workload.can_load(options.data)
            ]
            if options.list:
                print(*(workload.name for workload in workloads), sep="\n")
            else:
                race.run(family, workloads)


if __name__ == "__main__":
    main()
