name: lock-cycle
description: Two threads take two locks in opposite orders.
tags: [freeze]
requires: {os: linux}
timeout: 1s
steps:
  - exec: |
      import threading
      one, two, both = threading.Lock(), threading.Lock(), threading.Barrier(2)

      def take(first, second):
          with first:
              both.wait()
              second.acquire()
  - exec: threading.Thread(target=take, args=(one, two), name="other").start()
  - exec: take(two, one)
expect: {outcome: target-hang, message: deadlocked}
