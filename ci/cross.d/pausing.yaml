# What pausing through ptrace cannot avoid, on any processor and at any Yama scope.
version: 1
expectations:
  - {scenario: already-traced, subject: latchrig-pause, outcome: error}
  - {scenario: interrupted-wait, subject: latchrig-pause, outcome: harm, message: a wait of the target failed with EINTR}
