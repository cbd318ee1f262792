name: started-through-loader
description: The interpreter is started as an argument of ld.so, which is then the process's executable.
requires: {os: linux}
steps:
  - relaunch: ld.so
