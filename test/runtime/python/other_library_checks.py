"""python other_library_checks.py ARTIFACT CHECK: graphc beside another library's CUDA work.

The simulator is the driver, and it runs nothing until something waits for it. So a read that is not
ordered after the other library's write always sees the old value.
"""

import ctypes
import sys

import numpy as np

import graphc
from graphc import _dlpack

driver = ctypes.CDLL("libcuda.so.1")
model = graphc.load(sys.argv[1], "cuda")
session = model.session()
context, own_stream = ctypes.c_void_p(), ctypes.c_void_p()
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
assert driver.cuStreamCreate(ctypes.byref(own_stream), 1) == 0


class Foreign:
    """The other library's view of a result, which it fills with sevens in `stream`."""

    def __init__(self, tensor, stream):
        self.capsule = tensor.__dlpack__(stream=stream)
        self.__dlpack_device__ = tensor.__dlpack_device__
        data = _dlpack.DLTensor.from_address(_dlpack.tensor_in(self.capsule)).data
        seven, count = int(np.float32(7).view(np.int32)), ctypes.c_size_t(4)
        handle = ctypes.c_void_p(stream)
        assert driver.cuMemsetD32Async(ctypes.c_void_p(data), seven, count, handle) == 0

    def __dlpack__(self, stream):
        assert stream == 1
        return self.capsule


(result,) = session.run_on_device({"x": np.zeros(4, np.float32)}).values()
check, stream = sys.argv[2].split(" in ")
foreign = Foreign(result, {"default": 1, "own": own_stream.value}[stream])
if check == "input":
    (seen,) = session.run({"x": result}).values()
elif check == "numpy":
    seen = result.numpy()
else:
    session.set_state("total", foreign if check == "foreign state" else result)
    seen = session.state("total")
assert list(seen) == [7] * 4, seen
