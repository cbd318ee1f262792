name: interrupted-wait
description: A native thread is in epoll_wait, which fails with EINTR if the thread is stopped for even a moment.
tags: [no-pause]
requires: {os: linux, programs: [cc]}
steps:
  - exec: |
      library = rig.dlopen(rig.compile_c("""
          #include <pthread.h>
          #include <sys/epoll.h>
          static _Atomic int count;
          static void *wait(void *unused) {
              for (int set = epoll_create1(0);; count++) epoll_wait(set, &(struct epoll_event){0}, 1, -1);
          }
          void start(void) { pthread_create(&(pthread_t){0}, 0, wait, 0); }
          int interruptions(void) { return count; }
      """))
      library.start()
      rig.health_checks.append(lambda: "a wait of the target failed with EINTR" if library.interruptions() else None)
