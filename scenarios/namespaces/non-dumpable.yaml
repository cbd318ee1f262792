name: non-dumpable
description: The target has made itself non-dumpable. No subject can attach, and each must say that permission is the cause.
refs: [https://github.com/python/cpython/issues/149619]
unprivileged: true
expect: {outcome: error, message: permission|not permitted|privilege}
steps:
  - exec: |
      import ctypes
      PR_SET_DUMPABLE = 4
      rig.require(ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4) == 0, "prctl failed")
