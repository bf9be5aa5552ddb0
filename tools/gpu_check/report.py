"""Prints each finding as a line of a table when it is made, and adds it to report.json at once."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from gpu_check.case import Measure
from gpu_check.machine import Machine


class Report:
    def __init__(self, machine: Machine, file: Path) -> None:
        self.machine, self.file = machine, file
        self.rows: list[dict[str, Any]] = []
        bandwidth = machine.gpu.get("copy_gb_per_s")
        print(f"GPU: {machine.gpu['name']}" + (f"; a copy moves {bandwidth:.4g} GB/s" if bandwidth else ""))
        print(f"{'case':27} {'side':15} {'step':18} {'status':8} result")

    def add(self, case: str, side: str, step: str, status: str, text: str = "", **figures: float) -> None:
        self.rows.append({"case": case, "side": side, "step": step, "status": status, "text": text, **figures})
        print(f"{case:27} {side:15} {step:18} {status:8} {text}".rstrip().replace("\n", "\n    "), flush=True)
        head = {"format": "airc-gpu-check", "version": 1, "gpu": self.machine.gpu, "versions": self.machine.versions}
        draft = self.file.with_name(self.file.name + ".new")
        draft.write_text(json.dumps(head | {"results": self.rows}, indent=1) + "\n")
        draft.replace(self.file)

    def add_check(self, case: str, side: str, step: str, error: float, tolerance: float) -> bool:
        is_right = error <= tolerance
        figures = {"error": error} if math.isfinite(error) else {}
        text = f"error {error:.1e}, at most {tolerance:.0e}" if figures else "not finite, or of the wrong shape"
        self.add(case, side, step, "ok" if is_right else "FAILED", text, **figures)
        return is_right

    def add_time(self, case: str, side: str, measure: Measure, ms: float, tokens: int) -> None:
        figures, text = {"ms": ms}, f"{ms:.4g} ms"
        if measure.flops:
            figures["tflop_per_s"] = rate = measure.flops / ms / 1e9
            text += f", {rate:.4g} TFLOP/s"
        elif measure.bytes:
            figures["gb_per_s"] = rate = measure.bytes / ms / 1e6
            figures["share_of_copy"] = share = rate / self.machine.gpu["copy_gb_per_s"]
            text += f", {rate:.4g} GB/s, {share:.0%} of a copy"
        elif measure.phase:
            figures["tokens_per_s"] = rate = 1e3 * tokens / ms
            text += f", {rate:.0f} tokens/s"
        self.add(case, side, measure.label, "timed", text, **figures)

    def finish(self) -> int:
        """Returns the exit status."""
        counts = Counter(row["status"] for row in self.rows)
        print(", ".join(f"{count} {status}" for status, count in counts.items()) + f"; see {self.file}")
        return 1 if counts["FAILED"] else 0
