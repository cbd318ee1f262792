name: call-without-a-line
description: A frame is at an instruction that has no line, as in generated code.
requires: {python: ">=3.11"}
steps:
  - exec: |
      def synthetic():
          rig.park()

      # Each of these bytes says that one instruction has no location.
      synthetic.__code__ = synthetic.__code__.replace(co_linetable=b"\xf8" * (len(synthetic.__code__.co_code) // 2))
      synthetic()
