name: deep-handler
steps:
  - exec: |
      def handle(depth):
          return handle(depth - 1) if depth else rig.park()

      handle(50)
