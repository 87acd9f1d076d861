"""What the benchmarks share: the peers' environments, interleaved rounds, and the report."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PEERS = Path(__file__).with_name("peers")


def run_peer(name, servers, *arguments):
    """Returns the line of JSON that the peer prints. Its name begins with that of its library."""
    library = name.partition("_")[0]
    environment = Path(sys.prefix) / "peers" / library
    if not (environment / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-qq", "-r", PEERS / f"{library}.txt"], check=True)
        (environment / "installed").touch()
    with servers.database() as url:
        command = [
            environment / "bin/python",
            PEERS / f"{name}_peer.py",
            "--database",
            url,
            "--broker",
            servers.broker_url,
        ]
        done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def interleaved(rounds, contenders):
    """The median of each figure that each contender returns."""
    figures = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, measure in contenders.items():
            for figure, value in measure().items():
                figures[name][figure].append(value)
    for name, found in figures.items():
        spreads = (
            f"{figure} {statistics.median(all):,.1f} ({min(all):,.1f} to {max(all):,.1f})"
            for figure, all in found.items()
        )
        print(f"  {name + ' ':<22}{'; '.join(spreads)}", flush=True)
    return {name: {figure: statistics.median(all) for figure, all in found.items()} for name, found in figures.items()}
