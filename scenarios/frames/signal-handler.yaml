name: signal-handler
description: The thread waits in a signal handler, on top of the frame that the signal interrupted.
steps:
  - exec: |
      import signal
      signal.signal(signal.SIGUSR1, lambda *_: rig.park())
      signal.raise_signal(signal.SIGUSR1)
