"""What only a GPU, or a failure, puts in the report."""

import json
import sys
import time

from gpu_check import processes
from gpu_check.report import OUT_OF_TIME, Check, Outcome, Report


def test_the_mean_is_over_the_rows_that_both_compilers_finished(capsys):
    report = Report([], rehearsal=False)
    for name, theirs, ours in [
        ("bert", Outcome(4.0), Outcome(1.0, 1e-3)),
        ("gpt2", Outcome(3.0), Outcome(3.0, 1e-3)),
        ("vit", OUT_OF_TIME, Outcome(9.0, 1e-3)),
        ("resnet", Outcome(9.0), Outcome(error=0.5, problem="it is wrong", failed=True)),
    ]:
        report.add_outcome(name, "torch.compile", theirs)
        report.add_outcome(name, "graphc", ours)
    report.add_outcome("bert", "tuned", Outcome(0.5, 1e-3))
    report.finish()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "bert - 4.000 1.000 0.500 1.0e-03" in lines
    assert "vit - no time 9.000 - 1.0e-03" in lines
    assert "resnet - 9.000 FAILED - 5.0e-01" in lines
    assert "graphc: 2.00 times torch.compile's speed (geometric mean of 2)" in lines
    assert "resnet, graphc: FAILED it is wrong" in lines
    assert not report.passed


def test_generation_shows_its_share_of_the_bandwidth(capsys):
    report = Report([], rehearsal=False)
    report.add_outcome("generation", "torch.compile", Outcome(2.0))
    report.add_traffic("generation", 300_000_000, 3_000_000_000_000)
    report.add_outcome("generation", "graphc", Outcome(0.5, 1e-3))
    report.finish()
    said = capsys.readouterr().out
    assert "generation, torch.compile: 500 steps/s, 150 GB/s, 5% of the memory's" in said
    assert "generation, graphc: 2000 steps/s, 600 GB/s, 20% of the memory's" in said


def test_results_are_written_as_they_come_and_the_first_failure_ends_the_log(tmp_path, capsys):
    file = tmp_path / "results.json"
    report = Report([file], rehearsal=False)
    report.add_check(Check("kernels", "sound", "passed"))
    written = json.loads(file.read_text())
    assert (len(written["checks"]), written["complete"], written["passed"]) == (1, False, False)
    report.add_check(Check("kernels", "earlier", "failed", "the cause\nits details"))
    report.add_check(Check("kernels", "later", "failed", "an effect\nmore details"))
    report.finish()
    said = capsys.readouterr().out
    assert said.endswith("The first failure was kernels: earlier: the cause\n    its details\n")
    assert "more details" not in said
    assert "more details" in file.read_text()


def test_a_signal_and_a_hang_are_named():
    def problem_of(script, seconds):
        return processes.run([sys.executable, "-c", script], time.time() + seconds).problem

    assert "SIGKILL" in problem_of("import os; os.kill(os.getpid(), 9)", 100)
    assert "it hung" in problem_of("import time; time.sleep(100)", 0.1)
