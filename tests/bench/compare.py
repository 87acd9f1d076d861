"""The product beside its peers, in one run, on the same two servers, with default durability."""

import argparse

from tests.bench import (
    accounts,
    console,
    letters,
    loading,
    mail,
    moving_in,
    reports,
    scheduling,
    sftp,
    wide_accounts,
    wide_chain,
    wide_executors,
    wide_files,
    wide_history,
    wide_jobs,
    wide_lists,
    wide_output,
)
from tests.support.servers import embedded

BENCHMARKS = {
    "burst": scheduling.compare_bursts,
    "lateness": scheduling.compare_lateness,
    "idle": scheduling.compare_idle,
    "console": console.measure_console,
    "mail": mail.compare_mail,
    "accounts": accounts.compare_fan_out,
    "accounts-large": accounts.compare_large_fan_out,
    "moving-in": moving_in.measure_moving_in,
    "sftp": sftp.compare_download,
    "letters": letters.compare_letters,
    "load": loading.compare_loads,
    "csv": reports.compare_csv,
    "xlsx": reports.compare_xlsx,
    "wide-jobs": wide_jobs.measure_jobs,
    "wide-history": wide_history.measure_history,
    "wide-executors": wide_executors.measure_executors,
    "wide-chain": wide_chain.measure_chain,
    "wide-output": wide_output.measure_output,
    "wide-rules": wide_accounts.measure_rules,
    "wide-accounts": wide_accounts.measure_accounts,
    "wide-columns": wide_files.measure_columns,
    "wide-files": wide_files.measure_files,
    "wide-lists": wide_lists.measure_lists,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with embedded() as servers:
        for name in options.only or BENCHMARKS:
            BENCHMARKS[name](servers, options.rounds)
