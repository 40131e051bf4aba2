"""The `mlfast` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module

# Each is a module of this package with a `run` that returns the exit status.
COMMANDS = {
    "demo": "time mlfast beside scikit-learn, and compare their answers",
    "info": "print the version, CPU level, threads and BLAS",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="mlfast", description="Drop-in scikit-learn estimators, made faster."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    command = parser.parse_args(arguments).command
    # Imported on demand, so that `--help` does not wait for scikit-learn.
    status: int = import_module(f"{__name__}.{command}").run()
    return status
