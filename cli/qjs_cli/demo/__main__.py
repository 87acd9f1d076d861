import sys

import asyncpg

from qjs_cli.console_client import Unavailable
from qjs_cli.demo.adding import add_demo
from qjs_contracts.refusal import Refused

try:
    add_demo(int(sys.argv[1]))
except (Refused, Unavailable, asyncpg.PostgresError, OSError) as error:
    sys.exit(str(error))
