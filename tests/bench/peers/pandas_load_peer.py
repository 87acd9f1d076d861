"""The usual script: read_csv, then to_sql. It checks nothing."""

import argparse
import json
import resource
import time

import pandas
import sqlalchemy

parser = argparse.ArgumentParser()
for option in ("--database", "--broker", "--file", "--table"):
    parser.add_argument(option)
options = parser.parse_args()
engine = sqlalchemy.create_engine(options.database.replace("postgresql://", "postgresql+psycopg://"))
with engine.begin() as db:
    db.exec_driver_sql(options.table)

began = time.monotonic()
frame = pandas.read_csv(options.file, dtype={"ourfile": str}, parse_dates=["opened"])
frame.to_sql("claim", engine, if_exists="append", index=False, chunksize=20_000)
seconds = time.monotonic() - began
with engine.connect() as db:
    assert db.exec_driver_sql("SELECT count(*) FROM claim").scalar() == len(frame)
print(json.dumps({"seconds": seconds, "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
