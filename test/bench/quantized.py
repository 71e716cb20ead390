"""Quantized and 16-bit models on the CPU target, beside ONNX Runtime and their fp32 forms."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median

import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from bench import subjects
from bench.measure import Figure
from bench.oracle import THREADS, peer_session
from support.tool import Graphc, Inputs, assert_close

ROUNDS = 7
SECONDS_A_TURN = 0.5
# An activation that rounds to the next level moves the results this much. The tests are exact.
QUANTIZED_TOLERANCE = 1e-1

Convert = Callable[[subjects.Subject, Path], object]


class OneExample:
    def __init__(self, inputs: Inputs) -> None:
        self._feeds = iter([dict(inputs)])

    def get_next(self) -> Inputs | None:
        return next(self._feeds, None)


# ONNX Runtime's sums saturate on AVX2 unless the weights have a reduced range.
def dynamic(subject: subjects.Subject, path: Path) -> None:
    quantization.quantize_dynamic(subject.path, path, reduce_range=True)


def static(subject: subjects.Subject, path: Path) -> None:
    quantization.quantize_static(
        subject.path,
        path,
        OneExample(subject.inputs),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )


def fp16(subject: subjects.Subject, path: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(subject.path), keep_io_types=True), path)


def converted(name: str, subject: subjects.Subject, convert: Convert) -> Path:
    path = subjects.FOLDER / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        convert(subject, path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def latencies(
    model: Path, peer_model: Path, fp32: subjects.Subject, tolerance: float, folder: Path
) -> list[float]:
    """In milliseconds: ours, ours for the fp32 model, and ONNX Runtime's."""
    graphc, inputs = Graphc(), fp32.inputs
    artifacts = [
        graphc.compile(path, folder / name, "--target", "cpu")
        for name, path in (("narrow", model), ("fp32", fp32.path))
    ]
    session = peer_session(peer_model)

    def peer_ms() -> float:
        start = time.perf_counter()
        session.run(None, inputs)
        return 1000 * (time.perf_counter() - start)

    assert_close(graphc.run(artifacts[0], inputs).outputs, session.run(None, inputs), tolerance)
    repeats = max(5, round(1000 * SECONDS_A_TURN / peer_ms()))
    options = ("--threads", THREADS, "--repeat", repeats)
    rounds = []
    for _ in range(ROUNDS):
        peer = median(peer_ms() for _ in range(repeats))
        time.sleep(0.2)  # until its threads stop spinning
        own = [graphc.run(one, inputs, *options).counts["latency_ms"] for one in artifacts]
        rounds.append((*own, peer))
    return [median(times) for times in zip(*rounds, strict=True)]


def quantized(folder: Path) -> Iterator[Figure]:
    """int8 and fp16 files on the CPU target beside ONNX Runtime: batch 1, two threads"""
    minilm = subjects.minilm()
    published = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    models = {"minilm": (published, minilm)}
    for name, convert in (("bert", dynamic), ("resnet", static), ("mobilenet", static)):
        subject = subjects.exported(f"{name}.onnx")
        models[name] = converted(f"{name}_int8", subject, convert), subject
    ratios = []
    for name, (model, subject) in models.items():
        own, fp32, peer = latencies(model, model, subject, QUANTIZED_TOLERANCE, folder)
        ratios.append(peer / own)
        remark = f"{own:.1f} ms against {peer:.1f}"
        yield Figure(f"{name} int8: ONNX Runtime over ours", peer / own, remark=remark)
        yield Figure(f"{name} int8: our fp32 over ours", fp32 / own)
    yield Figure("geometric mean, beside ONNX Runtime", geometric_mean(ratios))
    # ONNX Runtime's optimizer fails on the fp16 file, so the fp32 one gives the expected results.
    halved = converted("minilm_fp16", minilm, fp16)
    own, fp32, _ = latencies(halved, minilm.path, minilm, 1e-2, folder)
    remark = f"{own:.1f} ms against {fp32:.1f}"
    yield Figure("minilm fp16: ours over our fp32", own / fp32, remark=remark)
