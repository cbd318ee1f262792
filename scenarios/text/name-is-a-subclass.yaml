name: name-is-a-subclass
description: A file's name is an instance of a subclass of str, whose characters are not stored behind its header.
steps:
  - exec: |
      class Path(str): pass

      def wait(): rig.park()

      wait.__code__ = wait.__code__.replace(co_filename=Path("/app/handlers.py"))
      wait()
