"""Start, address and stop the workers: one long-lived process for each library."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.definitions import Entrant, Family, Workload
from bench.results import Status, Timing
from bench.stopwatch import Limits

# These pin OpenBLAS to kernels that may be slower than the ones it would choose.
UNSET_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Workers(ExitStack):
    """A context whose workers start on first use and end with it."""

    def __init__(self, second_python: str | None) -> None:
        super().__init__()
        self._second_python = second_python or sys.executable
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def time(
        self,
        family: Family[Any],
        workload: Workload[Any],
        entrant: Entrant[Any],
        data_folder: Path,
        limits: Limits,
    ) -> Timing:
        request = {
            "family": family.name,
            "workload": workload.name,
            "entrant": family.entrants.index(entrant),
            "data": str(data_folder),
            "limits": asdict(limits),
        }
        process = self._process_for(entrant)
        assert process.stdin is not None
        assert process.stdout is not None
        print(json.dumps(request), file=process.stdin, flush=True)
        line = process.stdout.readline()
        if not line:
            # It died, and has printed why. The next request starts another.
            del self._processes[entrant.library]
            return Timing(entrant.library, entrant.setting, Status.FAILED)
        reply = json.loads(line)
        return Timing(
            entrant.library, entrant.setting, Status(reply.pop("status")), **reply
        )

    def _process_for(self, entrant: Entrant[Any]) -> subprocess.Popen[str]:
        if entrant.library not in self._processes:
            python = (
                self._second_python if entrant.needs_second_python else sys.executable
            )
            self._processes[entrant.library] = self.enter_context(
                subprocess.Popen(
                    [os.path.abspath(python), "-m", "bench.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    cwd=Path(__file__).parent.parent,
                    env={
                        k: v for k, v in os.environ.items() if k not in UNSET_VARIABLES
                    },
                )
            )
        return self._processes[entrant.library]
