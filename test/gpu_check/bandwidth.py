"""python -m gpu_check.bandwidth: prints the peak of the GPU's memory in bytes a second."""

import ctypes
import sys

MEMORY_CLOCK_KILOHERTZ, MEMORY_BUS_BITS = 36, 37


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def attribute(which: int) -> int:
        value = ctypes.c_int()
        if driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(value), which, 0):
            sys.exit("the driver does not tell")
        return value.value

    # Data moves on both edges of the clock.
    print(2 * 1000 * attribute(MEMORY_CLOCK_KILOHERTZ) * attribute(MEMORY_BUS_BITS) // 8)


if __name__ == "__main__":
    main()
