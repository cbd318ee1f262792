name: dask-cluster
description: A Dask LocalCluster has run an array workload, and the client and each worker are attached to.
tags: [dask]
requires: {python: ">=3.10", packages: [dask, distributed, numpy], without: [frozen]}
attaches: 1
steps:
  - exec: |
      import dask.array, distributed
      # Without a main file to import, a worker does not run these steps again.
      del __file__
      local = "127.0.0.1:0"
      cluster = distributed.LocalCluster(
          n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=local, worker_dashboard_address=local
      )
      client = distributed.Client(cluster)
  - exec: |
      ones = dask.array.ones((400, 400), chunks=100)
      rig.require((ones @ ones.T).sum().compute() == 400**3, "the workload went wrong")
  - exec: |
      parked = [client.submit(rig.park, workers=[worker], pure=False) for worker in client.nthreads()]
      rig.await_workers(len(parked))
