"""Write the stored timings into the performance page, one block for each family."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench.definitions import OURS, Family
from bench.families import FAMILIES
from bench.results import DEFAULT_FOLDER, Status, Store, Timing
from bench.standing import Standing
from bench.table import label, markdown_table, summary

DEFAULT_PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def render(family: Family[Any], standings: Sequence[Standing]) -> str:
    timings = [timing for standing in standings for timing in standing.timings]
    paragraphs = [
        summary(standings),
        _conditions(timings),
        markdown_table(standings),
        family.legend,
        _exclusions(standings),
        _absences(family, standings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def replace_block(page: str, family: str, block: str) -> str:
    """Put `block` between the family's markers, appending them if they are missing."""
    begin, end = f"<!-- bench:{family}:begin -->", f"<!-- bench:{family}:end -->"
    before, has_begin, rest = page.partition(begin)
    _, has_end, after = rest.partition(end)
    if not has_begin:
        before, after = page + "\n" * bool(page), "\n"
    elif not has_end:
        raise ValueError(f"{begin} has no {end} after it")
    return f"{before}{begin}\n\n{block}\n\n{end}{after}"


def _distinct(texts: Iterable[str], separator: str = ", ") -> str:
    return separator.join(sorted(set(filter(None, texts))))


def _conditions(timings: Sequence[Timing]) -> str:
    text = f"Hardware: {_distinct((t.machine for t in timings), '; ')}."
    if levels := _distinct(timing.level for timing in timings):
        text += f" CPU level of mlfast: {levels}."
    versions = _distinct(f"{t.library} {t.version}" for t in timings if t.version)
    text += f" Versions: {versions}."
    peer_races = {timing.race for timing in timings if timing.library != OURS}
    if any(timing.race not in peer_races for timing in timings):
        text += " mlfast was timed in a separate run from the peers."
    return text


def _exclusions(standings: Sequence[Standing]) -> str:
    items = [
        f"- `{standing.workload.name}`: {label(timing)}, {timing.seconds:.3g} s"
        f" at quality {timing.quality:.3g}"
        for standing in standings
        for timing in standing.excluded
    ]
    heading = "Faster than the peer shown, but left out for an unequal result:\n"
    return "\n".join([heading, *items]) if items else ""


def _absences(family: Family[Any], standings: Sequence[Standing]) -> str:
    """Name each library that failed or did not run on rows that it enters."""
    items = []
    for library in dict.fromkeys(entrant.library for entrant in family.entrants):
        entrants = [
            entrant for entrant in family.entrants if entrant.library == library
        ]
        outcomes = [
            {timing.status for timing in standing.timings if timing.library == library}
            for standing in standings
            if any(entrant.enters(standing.workload.job) for entrant in entrants)
        ]
        if not_run := sum(statuses <= {Status.NOT_INSTALLED} for statuses in outcomes):
            items.append(
                f"{library} was not run on {not_run} of its {len(outcomes)} rows."
            )
        if failed := sum(Status.FAILED in statuses for statuses in outcomes):
            items.append(f"{library} failed on {failed} of its {len(outcomes)} rows.")
    if untimed := len(family.workloads) - len(standings):
        items.append(
            f"{untimed} of the {len(family.workloads)} workloads were not run."
        )
    return " ".join(items)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument(
        "--results", type=Path, default=DEFAULT_FOLDER, metavar="FOLDER"
    )
    parser.add_argument("--page", type=Path, default=DEFAULT_PAGE, metavar="FILE")
    parser.add_argument(
        "--print", action="store_true", help="print instead of writing the page"
    )
    options = parser.parse_args(arguments)

    for family in map(FAMILIES.__getitem__, options.family):
        store = Store(options.results, family.name)
        standings = [
            Standing(workload, timings)
            for workload in family.workloads
            if (timings := store.read(workload.name))
        ]
        if not standings:
            print(f"{family.name}: no stored timings, so its block stays as it is")
        elif options.print:
            print(render(family, standings))
        else:
            page = options.page.read_text("utf-8") if options.page.exists() else ""
            page = replace_block(page, family.name, render(family, standings))
            options.page.write_text(page, "utf-8")
            print(f"{family.name}: wrote {len(standings)} rows to {options.page}")


if __name__ == "__main__":
    main()
