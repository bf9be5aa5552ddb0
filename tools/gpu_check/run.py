"""Checks airc's CUDA on this machine's GPU. Small cases also run under compute-sanitizer; full ones are also timed."""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from gpu_check.case import Case, error_of
from gpu_check.commands import CommandError, OutOfTimeError, limits, output_of
from gpu_check.machine import Machine
from gpu_check.program import Program
from gpu_check.report import Report

MAX_ITERATIONS = 90
# What compute-sanitizer says of a GPU, a driver or a container that it cannot work with.
REFUSAL = re.compile(r"^=+ .*(not supported|Failed to initialize|No attachable process).*", re.MULTILINE)
EPILOG = """NVCC, COMPUTE_SANITIZER (default: beside nvcc) and MPIRUN name the tools. Programs and weights are made in
TMPDIR, which needs 2 GB. The exit status is 1 if a build or a run fails, a result is wrong or a sanitizer complains."""


def parse_options(root: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=EPILOG)
    parser.add_argument("--arch", default="native", help="for nvcc, such as sm_90 (default: native)")
    parser.add_argument("--small", action="store_true", help="only the small cases")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="only cases such as 'gemm-*'; may repeat")
    parser.add_argument("--iterations", type=int, default=50, metavar="N", help="runs or steps to time (default: 50)")
    parser.add_argument(
        "--minutes", type=float, default=7.5, metavar="N", help="skip what is left by then (default: 7.5)"
    )
    parser.add_argument("--torch-device", default="cuda", metavar="DEVICE", help="where PyTorch runs (default: cuda)")
    parser.add_argument("--report", type=Path, default=root / "report.json", metavar="FILE")
    options = parser.parse_args()
    if not 1 <= options.iterations <= MAX_ITERATIONS:
        parser.error(f"--iterations takes 1 to {MAX_ITERATIONS}")
    return options


def add_times(report: Report, name: str, case: Case, side: str, times: list[float]) -> None:
    for measure, ms in zip(case.measures, times, strict=True):
        report.add_time(name, side, measure, ms, case.prompt if measure.phase == "prefill" else 1)


def sanitize(report: Report, name: str, side: str, build: Future[Program]) -> None:
    machine = report.machine
    if reason := machine.lacks.get("compute-sanitizer"):
        report.add(name, side, "sanitizers", "skipped", reason)
        return
    # The barriers inside cuBLAS are not airc's to answer for.
    for tool in ["memcheck"] if side == "cublas" else ["memcheck", "racecheck", "synccheck"]:
        try:
            build.result().result(under=(machine.sanitizer, "--tool", tool, "--error-exitcode", 1))
            report.add(name, side, tool, "ok")
        except CommandError as error:
            refusal = REFUSAL.search(str(error))
            report.add(name, side, tool, *(("skipped", refusal[0].strip("= ")) if refusal else ("FAILED", str(error))))


def run_program(report: Report, folder: Path, side: str, build: Future[Program], iterations: int) -> None:
    program = build.result()
    name, case = folder.name, program.case
    limits.seconds_left()
    program.make_data()
    for options in [[], ["--no-graph"]] if case.config and case.is_whole_model else [[]]:
        label = " ".join([side, *options])
        is_right = report.add_check(name, label, "result", error_of(folder, program.result(*options)), case.tolerance)
        if is_right and case.is_timed:
            add_times(report, name, case, label, program.times(iterations, *options))
    if case.is_timed:
        shutil.rmtree(program.folder)


def run_peer(report: Report, folder: Path, case: Case, mode: str, options: argparse.Namespace) -> None:
    """In a process of its own, so that its memory and its failures stay there."""
    side, reason = f"torch {mode}", report.machine.lacks.get("PyTorch")
    if not reason:
        arguments = [folder, mode, options.torch_device, options.iterations]
        try:
            printed = output_of(sys.executable, "-m", "gpu_check.peer", *arguments, cwd=folder.parents[1])
            add_times(report, folder.name, case, side, json.loads(printed.splitlines()[-1])["ms"])
        except CommandError as error:
            reason = error.last_line
    if reason:
        report.add(folder.name, side, "time", "skipped", reason)


def machine_for(cases: list[Case], scratch: Path, torch_device: str) -> Machine:
    is_timed = [case.is_timed for case in cases]
    machine = Machine(scratch, any(is_timed))
    if any(is_timed):
        machine.find_torch(torch_device)
    if not all(is_timed):
        machine.find_sanitizer()
    if any(case.has_cublas_build for case in cases):
        machine.find_library("cuBLAS", "cublas_v2.h", "-lcublas")
    if any(case.ranks > 1 for case in cases):
        machine.find_ranks()
    return machine


def attempt(report: Report, name: str, side: str, step: str, work: Callable[[], None]) -> None:
    try:
        work()
    except OutOfTimeError as error:
        report.add(name, side, step, "skipped", str(error))
    except (CommandError, OSError) as error:
        report.add(name, side, "build and run", "FAILED", str(error))


def run_cases(report: Report, cases: dict[Path, Case], scratch: Path, options: argparse.Namespace) -> None:
    """What tells most comes first: the small results, airc's times, the sanitizers, and then PyTorch's times."""
    builds: dict[tuple[Path, str], Future[Program]] = {}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for folder, case in cases.items():
            for side in ["airc", "cublas"] if case.has_cublas_build else ["airc"]:
                needs = "cuBLAS" if side == "cublas" else "MPI with NCCL" if case.ranks > 1 else ""
                if reason := report.machine.lacks.get(needs):
                    report.add(folder.name, side, "result", "skipped", reason)
                else:
                    arguments = case, folder / side, scratch / folder.name / side, report.machine, options.arch
                    builds[folder, side] = pool.submit(Program, *arguments)
        for (folder, side), build in builds.items():
            if cases[folder].is_timed:
                wait(builds.values())  # No compiler may disturb a timing.
            attempt(
                report,
                folder.name,
                side,
                "result",
                partial(run_program, report, folder, side, build, options.iterations),
            )
    for (folder, side), build in builds.items():
        if not cases[folder].is_timed and cases[folder].ranks == 1 and not isinstance(build.exception(), CommandError):
            attempt(report, folder.name, side, "sanitizers", partial(sanitize, report, folder.name, side, build))
    for mode in ("eager", "compile"):
        for folder, case in cases.items():
            if case.is_timed and (mode == "eager" or case.is_whole_model):
                attempt(
                    report, folder.name, f"torch {mode}", "time", partial(run_peer, report, folder, case, mode, options)
                )


def main(root: Path) -> int:
    options, contents = parse_options(root), json.loads((root / "contents.json").read_text())
    names = [name for name in contents["cases"] if any(fnmatch(name, each) for each in options.only or ["*"])]
    cases = {root / "cases" / name: Case.load(root / "cases" / name) for name in names}
    cases = {folder: case for folder, case in cases.items() if not (options.small and case.is_timed)}
    if not cases:
        sys.exit(f"error: no case matches; there are {', '.join(contents['cases'])}")
    limits.allow(60 * options.minutes)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            machine = machine_for([*cases.values()], Path(scratch), options.torch_device)
            machine.versions["airc"] = contents["airc"]
            report = Report(machine, options.report)
            run_cases(report, cases, Path(scratch), options)
        return report.finish()
    except (CommandError, OutOfTimeError, OSError) as error:
        sys.exit(f"error: {error}")
