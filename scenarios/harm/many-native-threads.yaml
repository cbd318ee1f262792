name: many-native-threads
description: 160 threads that Python does not know wake all the time under a sampler, and the target must keep going.
refs: [https://github.com/benfred/py-spy/issues/872]
requires: {programs: [cc]}
racy: {wrong: 0.5%, error: 15%}
steps:
  - exec: |
      rig.dlopen(rig.compile_c("""
          #include <pthread.h>
          #include <unistd.h>
          static void *tick(void *unused) { for (;;) usleep(20000); }
          void start(int count) { for (pthread_t thread; count--;) pthread_create(&thread, 0, tick, 0); }
      """)).start(160)

      def work(): pass
  - busy: work
  - keep_attached: {rate: 200}
