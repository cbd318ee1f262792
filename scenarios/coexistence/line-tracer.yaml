name: line-tracer
description: A trace function is called for each line, as under a debugger, and the thread waits inside it.
steps:
  - exec: |
      import sys

      def tracer(frame, event, _):
          if event == "line" and frame.f_locals.get("ready"):
              rig.park()
          return tracer

      def traced():
          ready = True
          return ready

      sys.settrace(tracer)
      traced()
