name: already-traced
description: Another process traces the target, as a debugger or strace does. Only a subject that does not pause can attach.
tags: [no-pause]
requires: {os: linux}
steps:
  - exec: |
      import ctypes, os
      libc, target, (traced, tell) = ctypes.CDLL(None), os.getpid(), os.pipe()
      PTRACE_SEIZE, PTRACE_CONT = 0x4206, 7
      if os.fork() == 0:
          os.write(tell, b"%d" % libc.ptrace(PTRACE_SEIZE, target, None, None))
          while True:
              status = os.waitpid(target, 0)[1]
              libc.ptrace(PTRACE_CONT, target, None, ctypes.c_long(0 if status >> 16 else status >> 8))
      rig.require(os.read(traced, 8) == b"0", "the tracer was refused")
