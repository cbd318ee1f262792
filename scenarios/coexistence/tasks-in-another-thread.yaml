name: tasks-in-another-thread
description: A second event loop has its tasks in a thread that is not the main one.
steps:
  - tasks: 1
  - exec: |
      def serve():
          rig.tasks(2, chained=False)
          rig.sleep_here()

      rig.thread(serve, "loop")
