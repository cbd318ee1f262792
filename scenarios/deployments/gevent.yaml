name: gevent-patched
description: gevent has patched the standard library. The thread runs one greenlet, while others are suspended.
requires: {packages: [gevent], without: [free-threaded]}
steps:
  - exec: |
      import gevent, gevent.monkey
      gevent.monkey.patch_all()
  - exec: |
      def serve():
          gevent.sleep(0)
          rig.park()

      sleepers = [gevent.spawn(gevent.sleep, 600) for _ in range(3)]
      gevent.spawn(serve).join()
