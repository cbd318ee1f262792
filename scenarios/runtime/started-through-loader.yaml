name: started-through-loader
description: The interpreter is started as an argument of ld.so, which is then the process's executable.
steps:
  - relaunch: ld.so
