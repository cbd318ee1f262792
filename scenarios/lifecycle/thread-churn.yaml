name: thread-churn
description: Threads start and end without pause, so the list of threads changes under the reader.
racy: {wrong: 2%, error: 5%}
attaches: 30
steps:
  - churn
