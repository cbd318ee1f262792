name: source-in-latin-1
description: A frame's source file declares an encoding other than UTF-8.
steps:
  - exec: |
      import os
      legacy = b"# coding: latin-1\ndef accented(): rig.park()  # d\xe9j\xe0 vu\n"
      with open("legacy.py", "wb") as file:
          file.write(legacy)
      exec(compile(legacy, os.path.abspath("legacy.py"), "exec"), globals())
      accented()
