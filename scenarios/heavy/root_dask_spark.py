# mypy: disable-error-code="import-not-found"
"""Graphs for two back ends at once. Each expression is new, so the client and every worker must compile it."""

import os
import sys
import tempfile

import distributed
import pyspark
import ROOT

ENTRIES = 2000
ROUNDS = 2


def main() -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    local = "127.0.0.1:0"
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=local, worker_dashboard_address=local
    )
    settings = pyspark.SparkConf().setMaster("local[2]").setAppName("soak").set("spark.ui.enabled", "false")
    with cluster, distributed.Client(cluster) as dask, pyspark.SparkContext(conf=settings) as spark:
        options = ROOT.RDF.RSnapshotOptions()
        options.fAutoFlush = ENTRIES // 2
        ROOT.RDataFrame(ENTRIES).Define("x", "1.0").Snapshot("events", "events.root", ["x"], options)
        for factor in range(2, 2 + ROUNDS):
            frames = [
                ROOT.RDataFrame("events", os.path.abspath("events.root"), executor=executor, npartitions=2)
                for executor in (dask, spark, dask, spark)
            ]
            sums = [frame.Define("y", f"x * {factor}").Sum("y") for frame in frames]
            ROOT.RDF.Distributed.RunGraphs(sums)
            totals = [total.GetValue() for total in sums]
            assert totals == [ENTRIES * factor] * len(frames), totals
            print("round done:", totals, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
