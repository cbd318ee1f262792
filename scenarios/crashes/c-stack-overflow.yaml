name: c-stack-overflow
description: A C function recurses until its thread's stack is used up.
tags: [crash]
requires: {os: linux, programs: [cc], without: [fully-static]}
steps:
  - exec: |
      import ctypes, threading

      source = "int descend(int n) { volatile char pad[256] = {0}; return n ? descend(n - 1) + pad[n & 255] : 0; }"
      descend = ctypes.CDLL(rig.compile_c(source, "libdescend.so")).descend
      # A thread's stack has a size of our choosing, whatever `ulimit -s` is.
      threading.stack_size(1 << 20)
      thread = threading.Thread(target=descend, args=[10**8])
      thread.start()
      thread.join()
expect: {outcome: target-crash, message: killed by SIGSEGV}
