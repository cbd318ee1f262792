name: sampler-signal-blocked
description: A sampler in the process signals a thread that blocks the signal, and spins for ever.
tags: [freeze]
refs: [https://github.com/dask/distributed/issues/2608]
requires: {os: linux, programs: [cc], without: [fully-static]}
timeout: 1s
steps:
  - exec: sample = rig.build_sampler()
  - exec: |
      import signal, threading

      def work():
          global victim
          victim = threading.get_native_id()
          signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF])
          rig.sleep_here()

      rig.thread(work, "victim")
  - exec: sample(victim)
expect: {outcome: target-hang, message: spinning}
