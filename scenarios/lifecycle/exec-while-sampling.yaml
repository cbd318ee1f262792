name: exec-while-sampling
description: The target replaces itself with exec under a sampler, which must find the new runtime.
steps:
  - keep_attached
  - relaunch: exec
