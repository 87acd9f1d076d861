import asyncio
import json
import sys
from importlib.resources import files
from urllib.parse import urlsplit

import asyncpg
import yaml

from qjs_cli.console_client import Unavailable, post, send
from qjs_cli.demo.letter_templates import write_templates
from qjs_cli.local.home import Home
from qjs_cli.printing import tell
from qjs_contracts.refusal import Refused

_DATABASE = "demo_firm"
_DEFAULT_SIZE = 5000
_HERE = files("qjs_cli.demo")


async def _generate(server_url: str, size: int) -> str:
    """Returns the firm's URL. A firm that is there already stays as it is, unless another size is asked for."""
    url = urlsplit(server_url)._replace(path=f"/{_DATABASE}").geturl()
    server = await asyncpg.connect(server_url)
    if not await server.fetchval("SELECT true FROM pg_database WHERE datname = $1", _DATABASE):
        await server.execute(f"CREATE DATABASE {_DATABASE}")
    await server.close()
    firm = await asyncpg.connect(url)
    is_generated = await firm.fetchval("SELECT to_regclass('generated_firm') IS NOT NULL")
    if not is_generated and await firm.fetchval("SELECT count(*) FROM pg_stat_user_tables"):
        raise Refused(f"the database {_DATABASE} has tables that the demo did not make.")
    if not is_generated or size not in (0, await firm.fetchval("SELECT accounts FROM generated_firm")):
        tell(f"Generating a demo firm of {size or _DEFAULT_SIZE:,} accounts ...")
        await firm.execute((_HERE / "firm.sql").read_text().replace(":size", str(size or _DEFAULT_SIZE)))
        await firm.execute((_HERE / "letters.sql").read_text())
        await firm.execute("VACUUM ANALYZE")
    await firm.close()
    return url


def add_demo(size: int) -> None:
    home = Home()
    accounts = yaml.load(send("GET", "definitions").text, yaml.CSafeLoader).get("accounts")
    if accounts and accounts["connection"] != "demo-firm":
        raise Refused("this installation has accounts of its own, which the demo's would replace.")
    (folder := home.path / "demo").mkdir(exist_ok=True)
    (folder / "scans").mkdir(exist_ok=True)  # it is watched before the first scan arrives
    write_templates(folder / "templates")
    url = asyncio.run(_generate(home.environment()["QJS_DATABASE_URL"], size))
    values = {"MACHINE": home.read("installation")["machine"], "FOLDER": str(folder), "URL": url}
    texts = {file.name: file.read_text() for file in _HERE.iterdir() if file.name.endswith(".yaml")}
    for name, value in values.items():
        texts = {file: text.replace(f'"{name}"', json.dumps(value)) for file, text in texts.items()}
    given = [{"name": name, "text": text} for name, text in sorted(texts.items())]
    post("definitions", body={"files": given, "overwrite": True})
    post("triggers", "install")


try:
    add_demo(int(sys.argv[1]))
except (Refused, Unavailable, asyncpg.PostgresError, OSError) as error:
    sys.exit(str(error))
