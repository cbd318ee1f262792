"""What the kernel alone charges for a sample: one `process_vm_readv` of each thread's state and frames."""

import ctypes
import mmap
import os
from pathlib import Path
from time import perf_counter

STATE_BYTES = 256
FRAME_BYTES = 96
IOV_MAX = 1024


def heap(pid: int) -> tuple[int, int]:
    [line] = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.endswith("[heap]")][-1:]
    start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
    return start, end - start


def rate(pid: int, threads: int, depth: int, seconds: float) -> float:
    """The bytes come from the target's heap: only their amount and their scatter over pages matter."""
    start, size = heap(pid)
    lengths = [STATE_BYTES, FRAME_BYTES * depth] * threads
    stride = (max(lengths) // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    ranges = [(start + index * stride % (size - stride) // stride * stride, n) for index, n in enumerate(lengths)]
    buffer = ctypes.create_string_buffer(sum(lengths))
    local = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    groups = [ranges[first : first + IOV_MAX] for first in range(0, len(ranges), IOV_MAX)]
    remotes = [(ctypes.c_size_t * (2 * len(group)))(*(word for pair in group for word in pair)) for group in groups]
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    calls = [(pid, local, one, remote, ctypes.c_ulong(len(remote) // 2), none) for remote in remotes]
    libc = ctypes.PyDLL(None, use_errno=True)
    if sum(libc.process_vm_readv(*call) for call in calls) != len(buffer):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def cost(name: str) -> float:
        function, count, began = getattr(libc, name), 0, perf_counter()
        while perf_counter() < began + seconds / 2:
            for call in calls * 20:
                function(*call)
            count += 20
        return (perf_counter() - began) / count

    # `abs` ignores the other arguments, and so shows what ctypes adds.
    return 1 / (cost("process_vm_readv") - cost("abs"))
