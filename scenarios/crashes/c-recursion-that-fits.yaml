name: c-recursion-that-fits
description: A C function recurses a little. It is the control for c-stack-overflow.
tags: [crash, control]
requires: {os: linux, programs: [cc], without: [fully-static]}
steps:
  - exec: |
      import ctypes, threading

      source = "int descend(int n) { volatile char pad[256] = {0}; return n ? descend(n - 1) + pad[n & 255] : 0; }"
      descend = ctypes.CDLL(rig.compile_c(source, "libdescend.so")).descend
      # A thread's stack has a size of our choosing, whatever `ulimit -s` is.
      threading.stack_size(1 << 20)
      thread = threading.Thread(target=descend, args=[100])
      thread.start()
      thread.join()
