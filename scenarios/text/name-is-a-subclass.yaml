name: name-is-a-subclass
description: A file's name is an instance of a subclass of str, whose characters are not stored behind its header.
steps:
  - exec: |
      class Path(str): pass

      exec(compile("rig.park()", "", "exec").replace(co_filename=Path("/app/handlers.py")))
