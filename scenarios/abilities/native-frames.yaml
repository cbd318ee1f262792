name: native-frames-$optimization
description: >-
  Python calls three C functions, built with -$optimization, and the last calls Python. Each passes on its own name.
  A fourth has returned, and left its traces on the stack.
matrix: {optimization: [O0, O2]}
requires: {os: linux, programs: [cc]}
checks: [native-stacks]
steps:
  - exec: |
      import ctypes

      source = """
          #define CALLED __attribute__((noinline))
          void *PyObject_CallFunction(void *, const char *, ...);
          CALLED int chain_returned(int depth) { volatile int kept = depth; return depth ? chain_returned(depth - 1) + kept : 0; }
          CALLED int chain_inner(void *back, const char *outer, const char *middle) {
              volatile char untouched[2000];
              untouched[0] = !PyObject_CallFunction(back, "sss", outer, middle, __func__);
              return untouched[0];
          }
          CALLED int chain_middle(void *back, const char *outer) { return chain_inner(back, outer, __func__) + 1; }
          CALLED int chain_outer(void *back) { int sum = chain_returned(40); return chain_middle(back, __func__) + sum; }
      """
      library = ctypes.PyDLL(rig.compile_c(source, "libchain.so", "-g", "-$optimization"))

      def called_back(*calls):
          rig.describe_native_calls(calls, returned=["chain_returned"])
          rig.park()

      def caller():
          library.chain_outer(ctypes.py_object(called_back))

      caller()
