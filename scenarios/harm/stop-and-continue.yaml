name: stop-and-continue
description: SIGSTOP and SIGCONT come from outside while a sampler runs, and each must have its effect.
refs: [https://github.com/benfred/py-spy/issues/565]
timeout: 15s
steps:
  - keep_attached: {rate: 1000}
  - stop_and_continue
