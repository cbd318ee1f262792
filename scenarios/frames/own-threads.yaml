name: own-threads
description: The program starts threads that the rig does not control. One stands still, and one never does.
steps:
  - exec: |
      import threading

      def spin():
          while True:
              sum(number for number in range(100))

      threading.Thread(target=threading.Event().wait, name="idle", daemon=True).start()
      threading.Thread(target=spin, name="spinning", daemon=True).start()
