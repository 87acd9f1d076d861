"""Break the product on purpose, and check that it keeps its guarantees. See docs/guarantees.md."""

import argparse
import asyncio
import logging
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop

from tests.chaos import soak
from tests.chaos.checker import CHECKS, breaches
from tests.chaos.faults import KINDS, plan
from tests.chaos.guards import GUARDS
from tests.chaos.plant import copy_source
from tests.chaos.trial import prepared_trial

_TAKEOVERS, _TAKEOVER_SECONDS = 5, 2
_FAULTS_FOR_A_GUARD = 25


def _counted(counts):
    return ", ".join(f"{count:,} {word}" for word, count in counts.most_common())


def _summary(seen):
    runs = Counter(run["status"] + " lost" * (run["cause"] == "lost") for run in seen.runs.values())
    changes, repeats = sum(map(sum, seen.accounts.values())), len(seen.mails) - len({one["id"] for one in seen.mails})
    print(f"{len(seen.runs):,} runs: {_counted(runs)}")
    print(
        f"{len(seen.files):,} files, {changes:,} changes of accounts, {len(seen.events):,} events,"
        f" {len(seen.mails):,} mails ({repeats} of them repeats)"
    )


async def _chaos(trial, options, guard):
    found, kinds, began = {}, dict(guard.faults if guard else KINDS), time.monotonic()
    if trial.plant.disk.refusal and kinds.pop("fill", None):
        print(f"No disk is filled, since none could be mounted: {trial.plant.disk.refusal}")
    if guard and guard.statement:
        await trial.plant.sql(guard.statement)
    if takeovers := [
        await trial.takeover(f"takeover-{number}") for number in range(0 if guard or options.short else _TAKEOVERS)
    ]:
        print(f"Takeover after a dispatcher is killed: {', '.join(f'{seconds:.2f}' for seconds in takeovers)} s")
        if max(takeovers) > _TAKEOVER_SECONDS:
            found["takeover"] = [f"it took more than {_TAKEOVER_SECONDS} s"]
    faults = plan(
        options.seed, options.faults or (_FAULTS_FOR_A_GUARD if guard else len(kinds) if options.short else 500), kinds
    )
    await trial.run(trial.saboteur.carry_out(faults), backups=not options.short)
    done = trial.saboteur.done
    print(f"Seed {options.seed}, {done.total()} faults in {time.monotonic() - began:.0f} s: {_counted(done)}")
    return found


async def _soak(trial, options, guard):
    gauges = soak.Gauges(trial.plant)
    await trial.run(gauges.watch(options.soak * 60))
    print(
        f"Soaked for {options.soak:g} minutes. From the second sixth to the last:",
        *soak.table(gauges.samples),
        sep="\n",
    )
    return {"flat": grown} if (grown := list(soak.growth(gauges.samples))) else {}


async def _try(options, name=None):
    """Whether all was as it should be: with a guard removed, that its check failed."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    folder, guard, is_right = Path(tempfile.mkdtemp(prefix="qjs-chaos-", dir=options.keep)), GUARDS.get(name), False
    copy_source(folder / "source")
    if guard:
        guard.remove_from(folder / "source")
    try:
        async with prepared_trial(folder, options.seed, wipes=not (options.short or options.soak or guard)) as trial:
            found = await (_soak if options.soak else _chaos)(trial, options, guard)
        _summary(trial.evidence)
        found |= breaches(trial.evidence)
        for check, sentences in found.items():
            print(f"BROKEN {check} ({len(sentences):,}):", *sentences[: 1 if guard else 5], sep="\n  ")
        is_right = guard.check in found if guard else not found
        if guard:
            print(f"Without {name}, {guard.check} {'fails, as it should' if is_right else 'DOES NOT FAIL'}.\n")
        else:
            print(f"All {len(CHECKS)} checks pass." if is_right else "FAILED")
    finally:
        if is_right and not options.keep:
            shutil.rmtree(folder)
        else:
            print(f"The logs and the evidence are in {folder}")
    return is_right


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, help=f"how many; 500, or {_FAULTS_FOR_A_GUARD} with --without")
    parser.add_argument("--short", action="store_true", help="one fault of each kind, no long job, and nothing timed")
    parser.add_argument(
        "--without", action="append", choices=[*GUARDS, "all"], help="a guard to remove, or each in turn"
    )
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="no faults; watch for leaks instead")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the logs and the evidence below this folder")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for library in ("aiormq", "aio_pika"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    names = GUARDS if options.without == ["all"] else options.without or [None]
    sys.exit(not min([uvloop.run(_try(options, name)) for name in names]))


if __name__ == "__main__":
    main()
