"""Spreads a folder's units over processes, or over a Ray cluster. A unit whose worker dies is tried again, and then
skips what is done and carries on with the rest, as any second run would."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psutil

from desnow.batch import Finished, Result, Unit, run_unit
from desnow.diagnosis import find_gpus
from desnow.model.errors import DesnowError, first_line, needs_extra
from desnow.treatment import Treatment

TRIES = 4
RAY_CPUS = 2  # a file's pipeline keeps about that many busy


def run_on_workers(units: list[Unit], treatment: Treatment, count: int) -> Finished:
    """Each worker has a pool of its own, as one that dies would take a shared pool's other work with it."""
    waiting, tries = sorted(units, key=lambda unit: unit.size), Counter[int]()  # the largest is taken first
    count, running = min(count, len(units)), dict[Future[list[Result]], tuple[int, Unit]]()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(find_gpus()))))).split(",")

    def new_pool(number: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _settle, (number, count, gpus[number % len(gpus)])
        )

    pools, idle = [new_pool(number) for number in range(count)], list(range(count))
    try:
        while waiting or running:
            while waiting and idle:
                number, unit = idle.pop(), waiting.pop()
                try:
                    running[pools[number].submit(_run, unit, treatment)] = number, unit
                except BrokenProcessPool:
                    pools[number] = new_pool(number)
                    idle.append(number)
                    waiting.append(unit)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, unit = running.pop(future)
                idle.append(number)
                tries[id(unit)] += 1
                if not isinstance(future.exception(), BrokenProcessPool):
                    yield unit, future.result()
                elif tries[id(unit)] < TRIES:
                    waiting.append(unit)
                else:
                    yield unit, _failed(unit, "its worker died")
    finally:
        for child in multiprocessing.active_children() if running else ():
            child.terminate()
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def _settle(number: int, count: int, gpu: str) -> None:
    """Runtimes and codecs size their thread pools by the cores that they may use."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers itself
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    with suppress(AttributeError):  # macOS has no such call
        cores = psutil.Process().cpu_affinity()
        start = number * len(cores) // count
        psutil.Process().cpu_affinity(cores[start : max((number + 1) * len(cores) // count, start + 1)])


def _end_with_parent() -> None:
    """Or after a kill it would go on holding its output, and the next run would be refused."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def run_on_ray(units: list[Unit], treatment: Treatment, address: str) -> Finished:
    if address == "local":  # Ray would start a cluster, which asks cloud providers' metadata addresses where it is
        raise DesnowError("--ray joins a cluster that is running: for this machine alone, use --workers")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with needs_extra("ray", "--ray"):
        import ray
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DesnowError(f"cannot join Ray at {address}: {first_line(error)}") from error
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        needs = {
            "num_cpus": min([RAY_CPUS, *(node["CPU"] for node in nodes)]),
            "num_gpus": int(any("GPU" in node for node in nodes)),
        }
        remote: Any = ray.remote(max_retries=TRIES - 1, max_calls=0, **needs)(_run)
        running = {remote.remote(unit, treatment): unit for unit in sorted(units, key=lambda unit: -unit.size)}
        while running:
            (done,), _ = ray.wait(list(running))
            unit = running.pop(done)
            try:
                results = ray.get(done)
            except ray.exceptions.RayError as error:
                results = _failed(unit, str(error).strip().splitlines()[-1])
            yield unit, results
    finally:
        ray.shutdown()


def _run(unit: Unit, treatment: Treatment) -> list[Result]:
    return run_unit(unit, _first_copy_of(treatment))


@lru_cache(1)
def _first_copy_of(treatment: Treatment) -> Treatment:
    """It has the models loaded."""
    return treatment


def _failed(unit: Unit, cause: str) -> list[Result]:
    return [Result(entry, "failed", error=f"{entry.task.source}: {cause}") for entry in unit.entries]
