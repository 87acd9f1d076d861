"""The credentials of machines."""

import shlex
from pathlib import PurePosixPath
from typing import Annotated

import typer

from qjs_cli.console_client import address_and_token, get, post, send
from qjs_cli.printing import Columns, Json, print_done, print_json, print_listing, tell, time_of
from qjs_contracts.refusal import Refused

commands = typer.Typer(help="Credentials with which a machine runs its own jobs, and no more.", no_args_is_help=True)


@commands.command()
def add(
    name: str,
    url: Annotated[
        str | None, typer.Option(help="Where the machine reaches the console. By default, settings.public_url.")
    ] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the machine has the certificate of a private authority.")
    ] = None,
    private_network: Annotated[
        bool, typer.Option("--private-network", help="Nobody else can listen on the way, so plain HTTP will do.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Issue a machine its own credential, and print the environment file for its `qjs serve executor`."""
    from qjs_cli.local.doors import outer_url_of
    from qjs_contracts.console_address import check_way, is_local

    if ca_file and (not PurePosixPath(ca_file).is_absolute() or "'" in ca_file or not ca_file.isprintable()):
        raise Refused("--ca-file takes a full path on that machine, with no quote in it.")
    if url is None:
        own = address_and_token()[0]
        url = get("credentials", "address")["public_url"] or outer_url_of(own) or own
    check_way(url, private_network)
    issued = post("machines", name, "credentials")
    environment = {"QJS_URL": url, "QJS_MACHINE_TOKEN": issued["token"]}
    environment |= {"QJS_CA_FILE": ca_file} if ca_file else {}
    environment |= {"QJS_PRIVATE_NETWORK": "true"} if private_network else {}
    tell(f"Credential {issued['id']} of {issued['machine']}. It is shown this once: keep it where only root can read.")
    if is_local(url):
        tell(f"Note: only this computer reaches {url}. For another, change QJS_URL.")
    if as_json:
        print_json(environment)
    else:
        print("\n".join(f"{key}={shlex.quote(value)}" for key, value in environment.items()))


@commands.command("list")
def list_credentials(as_json: Json = False) -> None:
    """List the credentials that have been issued to machines."""
    columns: Columns = {
        "CREDENTIAL": "id",
        "MACHINE": "machine",
        "ISSUED": time_of("issued_at"),
        "BY": "issued_by",
        "LAST USED": time_of("used_at"),
        "REVOKED": time_of("revoked_at"),
    }
    print_listing(get("credentials"), as_json, columns, "No machine has a credential. Issue one: qjs machine add NAME")


@commands.command()
def revoke(
    name: str, number: Annotated[int | None, typer.Option(min=0, help="Only this one, from `qjs machine list`.")] = None
) -> None:
    """Revoke a machine's credentials. Its executors stop their jobs, and end."""
    print_done(send("DELETE", "machines", name, "credentials", headers=None, number=number).json())
