name: gil-and-native-lock
description: One thread has an extension's lock and wants the GIL, while another has the GIL and wants the lock.
tags: [hangs]
requires: {os: linux, programs: [cc], without: [fully-static, free-threaded]}
timeout: 1s
steps:
  - exec: |
      import ctypes, subprocess, threading
      SOURCE = """
      #include <semaphore.h>
      void *PyEval_SaveThread(void);
      void PyEval_RestoreThread(void *);
      static sem_t lock, taken, wanted;
      void await_taken(void) { sem_wait(&taken); }
      void take_and_call_python(void) {
          void *state = PyEval_SaveThread();
          sem_post(&taken);
          sem_wait(&wanted);
          PyEval_RestoreThread(state);
          sem_post(&lock);
      }
      void take(void) { sem_post(&wanted); sem_wait(&lock); }
      void prepare(void) { sem_init(&lock, 0, 0); sem_init(&taken, 0, 0); sem_init(&wanted, 0, 0); }
      """
      subprocess.run(["cc", "-xc", "-", "-shared", "-fPIC", "-o", "locks.so"], input=SOURCE, text=True, check=True)
      with_gil, without_gil = ctypes.PyDLL("./locks.so"), ctypes.CDLL("./locks.so")
      with_gil.prepare()
      owner = threading.Thread(target=with_gil.take_and_call_python, name="owner")
      owner.start()
      without_gil.await_taken()
  - exec: |
      import time

      def beat():
          while True:
              time.sleep(0.01)

      threading.Thread(target=beat, name="heartbeat").start()
      with_gil.take()
expect: {outcome: target-hang, message: deadlocked}
