"""Put standings into words: a table for the docs, and lines for the terminal."""

from collections.abc import Sequence
from statistics import geometric_mean

from bench.results import Status, Timing
from bench.standing import Standing

NOTHING = "-"
HEADER = (
    "| Workload | mlfast | Fastest peer | Its time | Ratio | To scikit-learn "
    "| Peak MB, ours / peer | Quality, ours / peer | Bar |\n"
    "|---|--:|---|--:|--:|--:|--:|--:|---|"
)


def markdown_table(standings: Sequence[Standing]) -> str:
    return "\n".join([HEADER, *map(_markdown_row, standings)])


def progress_line(standing: Standing) -> str:
    peer, sklearn = standing.peer, standing.sklearn
    troubles = [
        f"{timing.library} {timing.status}"
        for timing in standing.timings
        if timing.status in (Status.FAILED, Status.NOT_INSTALLED)
        or timing in standing.excluded
    ]
    return (
        f"{standing.workload.name:<48} {duration(standing.ours):>9}"
        f"  {peer.library if peer else NOTHING:>20}"
        f" {duration(peer):>9} {_ratio(standing, peer):>6}"
        f"  sklearn {duration(sklearn):>9} {_ratio(standing, sklearn):>6}"
        f"  {_verdict(standing)}  {', '.join(dict.fromkeys(troubles))}"
    ).rstrip()


def summary(standings: Sequence[Standing]) -> str:
    """Count the bars met, and give the mean and worst ratio to the fastest peer."""
    judged = [standing for standing in standings if standing.required is not None]
    if not judged:
        return "No row with a bar has a time for mlfast."
    met = sum(standing.meets_bar for standing in judged)
    text = f"{met} of {len(judged)} bars are met."
    ratios = {
        standing.workload.name: ratio
        for standing in judged
        if standing.workload.bar and not standing.workload.bar.over_sklearn
        if (ratio := standing.speed_up_over(standing.peer))
    }
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        text += (
            f" Over the {len(ratios)} rows judged against the fastest peer,"
            f" the geometric mean ratio is {geometric_mean(ratios.values()):.2f}x"
            f" and the worst is {ratios[worst]:.2f}x (`{worst}`)."
        )
    return text


def label(timing: Timing) -> str:
    return f"{timing.library} ({timing.setting})" if timing.setting else timing.library


def duration(timing: Timing | None) -> str:
    if timing is None:
        return NOTHING
    if timing.status not in (Status.EQUAL, Status.SLOWER):
        return timing.status
    seconds = timing.seconds
    scale, unit = (
        (1, "s")
        if seconds >= 0.9995
        else (1e3, "ms")
        if seconds >= 9.995e-4
        else (1e6, "µs")
    )
    return f"{_bound_sign(timing)}{seconds * scale:.3g} {unit}"


def _markdown_row(standing: Standing) -> str:
    ours, peer = standing.ours, standing.peer
    finished = [
        t if t and t.status in (Status.EQUAL, Status.UNEQUAL) else None
        for t in (ours, peer)
    ]
    cells = [
        f"`{standing.workload.name}`",
        duration(ours),
        label(peer) if peer else NOTHING,
        duration(peer),
        _ratio(standing, peer),
        _ratio(standing, standing.sklearn),
        " / ".join(f"{t.peak_bytes / 1e6:.0f}" if t else NOTHING for t in finished),
        " / ".join(f"{t.quality:.4g}" if t else NOTHING for t in finished),
        _verdict(standing),
    ]
    return f"| {' | '.join(cells)} |"


def _ratio(standing: Standing, other: Timing | None) -> str:
    ratio = standing.speed_up_over(other)
    if ratio is None or other is None:
        return NOTHING
    return f"{_bound_sign(other)}{ratio:.{2 if ratio < 10 else 0}f}x"


def _bound_sign(timing: Timing) -> str:
    return ">" if timing.status == Status.SLOWER else ""


def _verdict(standing: Standing) -> str:
    bar = standing.workload.bar
    if bar is None or standing.required is None:
        return NOTHING
    against = " scikit-learn" if bar.over_sklearn else ""
    return (
        f"{standing.required:g}x{against}: {'met' if standing.meets_bar else 'MISSED'}"
    )
