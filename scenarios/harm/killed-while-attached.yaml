name: killed-while-attached
description: The subject gets SIGKILL while it holds the target, which must then run on.
attaches: 8
steps:
  - threads: {count: 20, depth: 50}
  # A tool need not stop a thread that does not run.
  - busy: "lambda: None"
  - attach_and_kill
