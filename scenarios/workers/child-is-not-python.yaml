name: child-is-not-python
description: A sampler that follows subprocesses must get past a shell to the Python that the shell starts.
refs: [https://github.com/benfred/py-spy/issues/846]
checks: [subprocesses]
requires: {without: [frozen]}
steps:
  - exec: |
      import subprocess, sys
      shell = subprocess.Popen(["sh", "-c", '"$0" -c "import latchrig_target as rig; rig.park()"; :', sys.executable])
      rig.await_workers(1)
  - keep_attached: {samples: 100}
