name: sampler-answered
description: A sampler in the process signals a thread, which answers. It is the control for the others of its tag.
tags: [freeze, control]
refs: [https://github.com/dask/distributed/issues/2608]
requires: {os: linux, programs: [cc], without: [fully-static]}
steps:
  - exec: sample = rig.build_sampler()
  - exec: |
      import threading

      def work():
          global victim
          victim = threading.get_native_id()
          rig.sleep_here()

      rig.thread(work, "victim")
  - exec: sample(victim)
