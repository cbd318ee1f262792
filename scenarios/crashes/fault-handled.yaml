name: fault-handled
description: A handler mends a fault and returns, as a JVM's does. It is the control for bad-pointer-with-faulthandler.
tags: [crash, control]
requires: {os: linux, programs: [cc], without: [fully-static]}
steps:
  - exec: |
      import ctypes

      source = """
      #include <signal.h>
      #include <sys/mman.h>
      static char *page;
      static void mend(int signal) { mprotect(page, 1, PROT_READ); }
      int touch(void) {
          page = mmap(0, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          void (*before)(int) = signal(SIGSEGV, mend);
          char value = *(volatile char *)page;
          signal(SIGSEGV, before);
          return value;
      }"""
      assert ctypes.CDLL(rig.compile_c(source, "libmend.so")).touch() == 0
