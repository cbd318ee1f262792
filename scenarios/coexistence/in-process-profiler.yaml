name: in-process-profiler
description: cProfile is running, so every function has instrumented bytecode or a profiling hook.
steps:
  - exec: |
      import cProfile

      def profiled():
          rig.park()

      cProfile.Profile().runcall(profiled)
