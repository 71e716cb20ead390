"""Host kernels work in the caller's memory, which has none of the arena's padding."""

import ctypes
import mmap

import numpy as np
import onnx

import graphc
from support.onnx_text import model_from, normal
from support.tool import assert_close, reference_outputs

NODES = """
    product = MatMul(a, b)  projected = MatMul(a, w)  rows = Softmax(a)  turned = Transpose(b)
    row = MatMul(vector, b)  curve = Tanh(b)  sums = ReduceSum(b, first)
    dense = Conv<pads=[1, 1, 1, 1]>(image, kernel)  depthwise = Conv<group=4>(image, taps)
    pooled = MaxPool<kernel_shape=[2, 2]>(image)
"""
OUTPUTS = "product, projected, rows, turned, row, curve, sums, dense, depthwise, pooled"


def before_a_guard_page(shape):
    """Aligned to 16 bytes and no more. Touching anything past its end is a crash."""
    size = 4 * int(np.prod(shape))
    assert size % 16 == 0
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return pages[room - size : room].view(np.float32).reshape(shape)


def test_host_kernels_stay_inside_the_callers_tensors(tmp_path):
    inputs = {
        "a": normal(12, 19),
        "b": normal(19, 20),
        "vector": normal(4, 19),
        "image": normal(1, 4, 7, 9),
    }
    weights = {"w": normal(19, 7), "kernel": normal(12, 4, 3, 3), "taps": normal(4, 1, 3, 3)}
    model = tmp_path / "model.onnx"
    onnx.save(model_from(NODES, inputs, {**weights, "first": np.array([0])}, OUTPUTS), model)
    session = graphc.load(graphc.compile(model, tmp_path / "out", target="cpu")).session()
    guarded = {name: before_a_guard_page(array.shape) for name, array in inputs.items()}
    for name, array in inputs.items():
        guarded[name][...] = array
    outputs = session.run_on_device(guarded, lambda spec, shape: before_a_guard_page(shape))
    assert session.stats.host_to_host_bytes == 0
    assert_close(list(outputs.values()), reference_outputs(model, inputs), 1e-4)
