name: exec-while-sampling
description: The target replaces itself with exec under a sampler, which must find the new runtime.
refs: [https://github.com/benfred/py-spy/issues/402]
steps:
  - keep_attached
  - relaunch: exec
