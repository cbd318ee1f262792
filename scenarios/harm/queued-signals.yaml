name: queued-signals
description: Real-time signals pour in while a sampler runs at 2 kHz, and none may be lost.
requires: {os: linux}
racy: {error: 15%}
steps:
  - signals
  - keep_attached: {rate: 2000, samples: 2000}
