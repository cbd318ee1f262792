"""What the kernel alone charges for a sample: one `process_vm_readv` of each thread's state and frames."""

import ctypes
import mmap
import os
from itertools import accumulate
from time import perf_counter

STATE_BYTES = 256
FRAME_BYTES = 96
IOV_MAX = 1024


def rate(threads: int, depth: int, seconds: float) -> float:
    """The bytes come from this process: only their amount and their scatter over pages matter."""
    pid, lengths = os.getpid(), [STATE_BYTES, FRAME_BYTES * depth] * threads
    offsets = [0, *accumulate((length // mmap.PAGESIZE + 1) * mmap.PAGESIZE for length in lengths)]
    pages = mmap.mmap(-1, offsets[-1], mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    pages.write(b"." * len(pages))
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    ranges = [(start + offset, length) for offset, length in zip(offsets, lengths)]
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
