"""The table that only a GPU fills: a rehearsal has no times."""

from gpu_check.__main__ import print_latencies
from gpu_check.protocol import OUT_OF_TIME, Outcome, Row


def test_the_mean_is_over_the_rows_that_both_compilers_finished(capsys):
    wrong = Outcome(error=0.5, problem="it is wrong", failed=True)
    rows = [
        Row("bert", 1, {"torch.compile": Outcome(4.0), "graphc": Outcome(1.0, 1e-3)}),
        Row("bert", 32, {"torch.compile": Outcome(3.0), "graphc": Outcome(3.0, 1e-3)}),
        Row("vit", 1, {"torch.compile": OUT_OF_TIME, "graphc": Outcome(9.0, 1e-3)}),
        Row("vit", 32, {"torch.compile": Outcome(9.0), "graphc": wrong}),
        Row("bert", 1, {"tuned": Outcome(0.5, 1e-3)}),
    ]
    print_latencies(Row.merged(rows), rehearsal=False)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "bert 1 - 4.000 1.000 0.500 1.0e-03" in lines
    assert "vit 1 - no time 9.000 - 1.0e-03" in lines
    assert "vit 32 - 9.000 FAILED - 5.0e-01" in lines
    assert "graphc: 2.00 times torch.compile's speed (geometric mean of 2)" in lines
    assert "vit at batch 32, graphc: it is wrong" in lines
