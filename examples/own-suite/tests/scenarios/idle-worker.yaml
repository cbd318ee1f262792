name: idle-worker
steps:
  - threads: {count: 1, name: worker}
