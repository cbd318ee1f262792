name: greenlet-lock-order
description: The greenlets take the locks in one order. It is the control for greenlet-lock-cycle.
tags: [hangs, control]
requires: {os: linux, packages: [gevent]}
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
      gevent.joinall([gevent.spawn(take, one, two), gevent.spawn(take, one, two)])
      timer.kill()
