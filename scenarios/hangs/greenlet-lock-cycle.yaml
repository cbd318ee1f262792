name: greenlet-lock-cycle
description: Two of gevent's greenlets take two locks in opposite orders, while a timer keeps the hub alive.
tags: [hangs]
requires: {os: linux, packages: [gevent]}
timeout: 1s
steps:
  - exec: |
      import gevent, gevent.thread
      one, two = gevent.thread.allocate_lock(), gevent.thread.allocate_lock()

      def take(first, second):
          with first:
              gevent.sleep(0)
              with second:
                  pass

      timer = gevent.spawn(gevent.sleep, 600)
  - exec: |
      gevent.joinall([gevent.spawn(take, one, two), gevent.spawn(take, two, one)])
expect: {outcome: target-hang, message: deadlocked}
