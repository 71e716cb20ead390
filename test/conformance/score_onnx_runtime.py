"""python -m conformance.score_onnx_runtime: how many backend tests it passes, by the same rule."""

from collections import Counter

import onnxruntime

from conformance.backend_suite import BackendTest, applicable_tests
from support.closeness import assert_each_close


def outcome(test: BackendTest) -> str:
    try:
        session = onnxruntime.InferenceSession(
            test.model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        for inputs, expected in test.calls:
            assert_each_close(session.run(None, dict(inputs)), expected, *test.each)
    except AssertionError:
        return "differ"
    except Exception:  # its errors share no base class
        return "refused"
    return "pass"


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    counts = Counter(map(outcome, applicable_tests()))
    print(f"ONNX Runtime {onnxruntime.__version__}:", dict(counts))
