name: thread-with-many-attributes
description: A thread's object has so many attributes that its name is in a dict of its own, and not inline.
checks: [thread-names]
steps:
  - threads
  - exec: |
      import threading
      vars(threading.current_thread()).update({f"field_{number}": number for number in range(300)})
