"""The benchmark's own logic: turns, verdicts, saved results and workers. Nothing is timed."""

import dataclasses
import json
import sys

import numpy as np
import pytest

from benchmark import chart, decoder, large_decoder, measure, report, results, zoo, zoo_report
from benchmark.measure import BenchmarkError, Limits
from benchmark.results import Comparison, Run, Timing
from benchmark.session import interleave, verdict
from benchmark.worker import Worker

PEERS = [Timing("slow", [1, 30, 30], 9_000_000), Timing("fast", [12, 30, 15], 5_000_000)]
ROW = Comparison("main", "Net", 1, Timing("airc", [10, 20, 5], 2_000_000), PEERS, 1e-6, 1e-4, 1.5, flops=5e8)


def run_of(*rows, flops_per_s=1e11):
    return Run("A machine", ["A peer"], dict.fromkeys((1, 2), Limits(flops_per_s, 1e10)), {"net": [1, 2]}, list(rows))


def main_line(row):
    return report.main_table([(row, run_of(row))]).splitlines()[-1]


def test_each_side_takes_every_place_in_turn():
    order = []
    interleave({name: lambda name=name: order.append(name) for name in "abc"}, 3)
    assert "".join(order) == "abcbcacab"


def test_a_ratio_is_the_median_of_the_rounds_against_the_fastest_peer():
    assert main_line(ROW) == "| Net | 1 | 10 ms | fast | 15 ms | 1.50x (1.20 to 3.00) | 50% | 2 / 5 |"


def test_decode_is_shown_as_a_rate_and_held_against_the_bandwidth():
    line = main_line(dataclasses.replace(ROW, tokens=8, flops=0, bytes_read=2.5e7))
    assert "| 800.0 tokens/s |" in line
    assert "| 25% |" in line


@pytest.mark.parametrize("error", [1e-3, float("nan")])
def test_wrong_outputs_are_shown(error):
    row = dataclasses.replace(ROW, error=error)
    assert "**wrong outputs**" in main_line(row)
    assert chart.colour_of(row) == chart.SLOWER


def test_a_target_shows_in_the_progress_line_and_not_in_the_tables():
    missed = dataclasses.replace(ROW, target=1.51)
    assert [verdict(ROW), verdict(missed)] == [", target 1.5x, met", ", target 1.51x, missed"]
    assert report.render([run_of(missed)]) == report.render([run_of(ROW)])


def test_decode_near_the_read_bandwidth_meets_its_target():
    row = dataclasses.replace(ROW, target=2, bytes_read=2.5e7)
    assert [dataclasses.replace(row, enough_bytes_per_s=speed).met for speed in (0, 2.5e9, 2.6e9)] == [
        False,
        True,
        False,
    ]


def test_a_row_at_another_precision_shows_both_errors():
    ours, peer = Timing("airc, bf16", [2], error=4e-3), Timing("Peer, bf16", [3], error=9e-3)
    line = report.precision_table([Comparison("precision", "Net", 1, ours, [peer], 4e-3, 9e-3, 1.1)]).splitlines()[-1]
    assert line == "| Net | 1 | 2 ms | 4.0e-03 | Peer, bf16 | 3 ms | 9.0e-03 | 1.50x (1.50 to 1.50) |"


def test_a_later_run_replaces_a_row_in_place_and_brings_its_own_limits():
    other, worse = dataclasses.replace(ROW, title="Other"), dataclasses.replace(ROW, ours=Timing("airc", [50, 50, 50]))
    threaded = dataclasses.replace(ROW, threads=2)
    first, second = run_of(ROW, other), run_of(threaded, worse, flops_per_s=2e11)
    assert results.merged([first, second]) == [(worse, second), (threaded, second), (other, first)]


def test_saved_results_render_the_same(tmp_path):
    run = run_of(ROW, *(dataclasses.replace(ROW, table=table) for table in ("compilers", "threads")))
    results.save(run, tmp_path / "run.json")
    assert report.render([results.load(tmp_path / "run.json")]) == report.render([run])


@pytest.mark.parametrize("text", ["", "[]", "{}", json.dumps({"format": results.FORMAT, "version": 0})])
def test_another_kind_of_file_is_refused(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(BenchmarkError, match=r"run\.json"):
        results.load(tmp_path / "run.json")


def test_the_chart_is_the_same_each_time(tmp_path):
    pytest.importorskip("matplotlib")
    for name in "ab":
        chart.draw([ROW], tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("error", [measure.relative_error, decoder.logits_error])
def test_outputs_that_are_unrelated_or_not_finite_fail_every_tolerance(error):
    one, other = np.random.default_rng(0).standard_normal((2, 1000))
    assert error(one, one) == 0
    for pair in ((one, other), (one * np.nan, one), (one, one * np.nan), (one[1:], one)):
        assert error(*pair) > max(decoder.TOLERANCES.values())


def test_a_worker_answers_until_it_fails_and_then_says_why():
    with Worker([sys.executable, "-c", "while True: print(6 // int(input()), flush=True)"]) as worker:
        assert [worker.ask(2), worker.ask(3)] == [3, 2]
        with pytest.raises(BenchmarkError, match="ZeroDivisionError"):
            worker.ask(0)


def test_the_large_decoder_has_the_same_weights_in_each_encoding():
    codes = np.arange(32, dtype=np.uint8).reshape(1, 1, 32) // 2
    matrix = large_decoder.Matrix("", "", codes, np.ones((1, 1, 1), np.uint8), 0.25)
    expected = (8 - np.arange(32) // 2) / 4
    (q4,), (q8,) = matrix.q4(), matrix.q8()
    assert (matrix.values() == expected).all()
    assert (q4[:2].view(np.float16) * (np.concatenate([q4[2:] & 15, q4[2:] >> 4]) - 8.0) == expected).all()
    assert (q8[:2].view(np.float16) * q8[2:].view(np.int8) == expected).all()


def zoo_run():
    def row(name, form, sizes, ms, note=""):
        ours, peer = Timing("airc", [ms], 2_000_000), Timing("ONNX Runtime", [10], 5_000_000)
        return Comparison("zoo", zoo.title(name, form, sizes), 1, ours, [peer], 0, 1, zoo.TARGET, note=note)

    rows = [row("gru", "f32", "fixed", 5), row("gru", "f32", "dynamic", 20, "Linear"), row("llama", "int8", "fixed", 2)]
    return dataclasses.replace(run_of(*rows), failures={"lstm, f16": "it failed"})


def test_the_zoo_reports_means_the_worst_rows_and_what_failed():
    lines = zoo_report.render([zoo_run()]).splitlines()
    assert "| f32 | 2 | 1.00x | 0.50x | 1 | 1 of 1 | 0 | 0 |" in lines
    assert "| int8, held out | 1 | 5.00x | 5.00x | 0 | 0 of 0 | 0 | 0 |" in lines
    first = next(line for line in lines if line.startswith("| gru"))
    assert first == "| gru, f32, dynamic | 20 ms | 10 ms | 0.50x (0.50 to 0.50) | 2 / 5 | Linear |"
    assert lines[-1] == "| lstm, f16 | it failed |"


def test_the_zoo_resumes_with_what_is_left(tmp_path, monkeypatch):
    results.save(zoo_run(), tmp_path / "zoo.json")
    timed = []
    monkeypatch.setattr(zoo, "time_case", lambda _, *case: timed.append(case))
    run = zoo.benchmark([("gru", "f32"), ("lstm", "f16")], 1, tmp_path, tmp_path / "zoo.json")
    assert (timed, run.failures, len(run.comparisons)) == ([("lstm", "f16")], {}, 3)


def test_a_sample_of_the_zoo_is_always_the_same():
    names = list(zoo.ARCHITECTURES)
    assert zoo.cases(names, ["f32", "int8"], 7) == zoo.cases(names, ["f32", "int8"], 7)
    assert len(set(zoo.cases(names, ["f32", "int8"], 7))) == 7
