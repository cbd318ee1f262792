name: valid-free
description: A block is freed properly. It is the control for invalid-free.
tags: [crash, control]
requires: {os: linux, without: [fully-static]}
steps:
  - exec: |
      import ctypes

      libc = ctypes.CDLL(None)
      libc.malloc.restype = ctypes.c_void_p
      block = ctypes.c_void_p(libc.malloc(4096))
      libc.free(block)
