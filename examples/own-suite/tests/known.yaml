version: 1
expectations:
  - scenario: deep-handler
    subject: peek
    outcome: wrong
    message: a stack's outer frames are missing
