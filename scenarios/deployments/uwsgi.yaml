name: uwsgi-threads
description: >-
  uWSGI has two threads and two mounted apps. Its second thread is in a request to the second app, which has an
  interpreter of its own, with a thread state that the first thread made.
refs: [https://github.com/benfred/py-spy/issues/221]
tags: [fork]
requires: {os: linux, packages: [pyuwsgi], without: [free-threaded]}
steps:
  - exec: |
      import os, socket

      app = """import os, threading
      import latchrig_target as rig

      def application(environ, start_response):
          if threading.get_native_id() != os.getpid():
              open("taken", "w").close()
              rig.park()
          start_response("503 Ask the other thread", [])
          return []
      """
      for name in ("one.py", "two.py"):
          with open(name, "w") as file:
              file.write(app)
      listener = socket.create_server(("127.0.0.1", 0))
      if os.fork() == 0:
          import pyuwsgi
          options = f"--http-socket fd://{listener.fileno()} --threads 2 --mount /one=one.py --mount /two=two.py"
          options += " --manage-script-name --need-app --honour-stdin"  # A reproducer's checkpoint waits on stdin.
          rig.describe_outer_thread(), pyuwsgi.run(options.split())
  - exec: |
      import select

      while not os.path.exists("taken"):
          client = socket.create_connection(listener.getsockname())
          client.sendall(b"GET /two HTTP/1.0\r\n\r\n")
          while not os.path.exists("taken") and not select.select([client], [], [], 0.01)[0]:
              pass
      rig.await_workers(1)
