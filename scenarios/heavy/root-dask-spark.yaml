name: root-dask-spark
description: >-
  ROOT's RDataFrame runs on Dask and Spark at once, and every Python process is attached to while it compiles.
  It is a soak: the crash that was reported has not shown here.
tags: [heavy, root, dask]
refs: [https://github.com/root-project/root/issues/11515]
requires: {packages: [distributed, pyspark], programs: [java, root-config]}
command: ["{python}", root_dask_spark.py]
env: {SPARK_LOCAL_IP: 127.0.0.1}
timeout: 5m
