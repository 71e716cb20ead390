"""The checker of cases, with the simulator behind a driver's functions as its GPU."""

import time

import numpy as np
import pytest

from gpu_check import timing
from gpu_check.cases import Case, Checker
from support.cases import write_case
from support.onnx_text import model_from, normal
from support.tool import ROOT, reference_outputs


@pytest.fixture
def checker(driver_only, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"), prepend=":")
    return Checker("sm_90", tmp_path / "evidence", time.time() + 600)


def product_case(folder, mistake=0.0):
    inputs = {"x": normal(8, 64)}
    model = model_from("y = MatMul(x, w)", inputs, {"w": normal(64, 32)}, "y")
    calls = [(inputs, [reference_outputs(model, inputs)[0] + np.float32(mistake)])]
    write_case(folder / "case", model, calls, 0, ["--precision", "fp16"])
    return Case("product", folder / "case", folder / "work")


def test_a_right_case_is_timed_tuned_and_counted(checker, tmp_path):
    case = product_case(tmp_path)
    check, error = checker.check("models", case)
    assert check.verdict == "passed" and 0 < error < 2e-2
    (launch,) = timing.launches_beside_counts(case, "sm_90", checker.deadline)
    assert launch["milliseconds"] > 0 and launch["flops"] >= 2 * 8 * 64 * 32
    for is_tuned in (False, True):
        outcome = timing.measure(case, error, is_tuned, True, checker.deadline)
        assert not outcome.problem and outcome.milliseconds > 0


def test_a_failure_leaves_evidence_for_both_architectures(checker, tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "========= ERROR SUMMARY: 0 errors in $2"\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    check, error = checker.check("models", product_case(tmp_path, mistake=5))
    assert (check.verdict, error) == ("failed", None)
    assert "ERROR SUMMARY: 0 errors in run" in check.detail
    for architecture in ("sm_90a", "sm_90"):
        assert f"for {architecture}, with in0.npz, the error of y is" in check.detail
        kept = checker.evidence / f"product.{architecture}"
        assert any(kept.glob(f"artifact/built/*.{architecture}.cubin"))
        assert all((kept / file).exists() for file in ("got0.npz", "compute-sanitizer.txt"))
