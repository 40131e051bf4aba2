"""The process that hosts one library: a JSON request in, a JSON reply out, by line.

It imports the library once but never runs it. Each trial runs in a forked child, so
giving up on one costs no new import, peak memory starts afresh, and no thread is left
spinning beside the next library. Forking is safe because no OpenMP team starts here.
"""

import json
import multiprocessing
import os
import signal
import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bench.definitions import OURS, Entrant, Family
from bench.families import FAMILIES
from bench.handover import load_data
from bench.results import Status
from bench.stopwatch import Limits, measure

Reply = dict[str, Any]


def serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    # Whatever a library prints must not be taken for a reply.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        print(json.dumps(_answer(**json.loads(line))), file=replies, flush=True)


def _answer(
    family: str, workload: str, entrant: int, data: str, limits: dict[str, float]
) -> Reply:
    definition = FAMILIES[family]
    job = next(each.job for each in definition.workloads if each.name == workload)
    runner = definition.entrants[entrant]
    if find_spec(runner.module.partition(".")[0]) is None:
        return {"status": Status.NOT_INSTALLED}
    import_module(runner.module)
    reply = _forked_trial(definition, runner, job, Path(data), Limits(**limits))
    if runner.library == OURS:
        reply["level"] = import_module("mlfast._kernels.cpu").LEVEL
    return reply | {"version": metadata.version(runner.library)}


def _forked_trial(
    family: Family[Any], entrant: Entrant[Any], job: Any, folder: Path, limits: Limits
) -> Reply:
    def trial(sender: Connection) -> None:
        data = load_data(folder)
        with threadpool_limits(entrant.blas_threads, user_api="blas"):
            call = entrant.prepare(import_module(entrant.module), job, data)
            answer, seconds, peak_bytes = measure(call, limits)
        quality = family.assess(job, data, answer)
        sender.send(
            {
                "status": Status.EQUAL if quality.equal else Status.UNEQUAL,
                "seconds": seconds,
                "peak_bytes": peak_bytes,
                "quality": quality.score,
            }
        )

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=trial, args=(sender,))
    child.start()
    child.join()
    if receiver.poll():
        reply: Reply = receiver.recv()
        return reply
    if child.exitcode == -signal.SIGALRM:
        return {"status": Status.SLOWER, "seconds": limits.give_up_after}
    return {"status": Status.FAILED}


if __name__ == "__main__":
    serve()
