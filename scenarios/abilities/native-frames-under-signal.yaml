name: native-frames-under-signal
description: A C function raises a signal, whose handler, in C too, calls Python.
requires: {os: linux, programs: [cc]}
checks: [native-stacks]
steps:
  - exec: |
      import ctypes

      source = """
          #include <signal.h>
          void *PyObject_CallFunction(void *, const char *, ...);
          static void *volatile callback;
          static const char *volatile interrupted;
          void chain_handler(int number) { callback = PyObject_CallFunction(callback, "ss", interrupted, __func__); }
          int chain_raiser(void *back) {
              callback = back, interrupted = __func__;
              signal(SIGUSR1, chain_handler);
              return raise(SIGUSR1) + 1;
          }
      """
      library = ctypes.PyDLL(rig.compile_c(source, "libchain.so", "-g", "-O2"))

      def called_back(*calls):
          rig.describe_native_calls(calls)
          rig.park()

      def caller():
          library.chain_raiser(ctypes.py_object(called_back))

      caller()
