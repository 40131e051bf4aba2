"""The families that are raced. To add one, define its `FAMILY` and list it here."""

from typing import Any

from bench.definitions import Family
from bench.families import boosting, neighbors, rows, trees

FAMILIES: dict[str, Family[Any]] = {
    family.name: family
    for family in [neighbors.FAMILY, trees.FAMILY, boosting.FAMILY, rows.FAMILY]
}
