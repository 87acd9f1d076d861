"""A query to a workbook with pandas, and with the faster of its two writers."""

import argparse
import json
import resource
import tempfile
import time

import pandas as pd
import sqlalchemy
from claims import QUERY, table

parser = argparse.ArgumentParser()
parser.add_argument("--database")
parser.add_argument("--broker")
parser.add_argument("--rows", type=int)
options = parser.parse_args()
engine = sqlalchemy.create_engine(options.database.replace("postgresql:", "postgresql+psycopg:", 1))
with engine.begin() as connection:
    connection.execute(sqlalchemy.text(table(options.rows)))
with tempfile.TemporaryDirectory() as folder:
    began = time.perf_counter()
    pd.read_sql(QUERY, engine).to_excel(f"{folder}/claims.xlsx", index=False, engine="xlsxwriter")
    seconds = time.perf_counter() - began
print(json.dumps({"ms": seconds * 1000, "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
