name: during-import
description: The target waits in the middle of an import, under frames of the frozen import machinery.
steps:
  - exec: |
      with open("slow_module.py", "w") as file:
          file.write("import latchrig_target as rig\nrig.park()\n")
      import slow_module
