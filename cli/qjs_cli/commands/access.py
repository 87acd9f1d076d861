"""Secrets, users and tokens."""

import sys
from typing import Annotated

import typer

from qjs_cli.console_client import console_url, get, post, send
from qjs_cli.printing import Columns, Json, Yes, confirm, print_done, print_json, print_listing, tell, time_of
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import Role

commands = typer.Typer()
secret = typer.Typer(help="Values that jobs and connections use as ${secret:NAME}.", no_args_is_help=True)
user = typer.Typer(help="Users and their roles.", no_args_is_help=True)
token = typer.Typer(help="Tokens for the command and the API.", no_args_is_help=True)


@commands.command("sign-in")
def sign_in(user: Annotated[str | None, typer.Argument(help="By default, yourself.")] = None) -> None:
    """Print a link that signs someone in to the web console, once."""
    link = post("sign-in-links", body={"user": user})
    tell(f"To sign in, open this link within {link['minutes']} minutes. It works once.")
    print(console_url() + link["path"])


@secret.command("set")
def set_secret(name: str) -> None:
    """Set a secret to what is on standard input, less the line end."""
    if sys.stdin.isatty():
        value = typer.prompt(f"Value of {name}", hide_input=True, err=True)
    else:
        try:
            value = sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
        except UnicodeDecodeError:
            raise Refused("a secret must be UTF-8 text.") from None
    print_done(send("PUT", "secrets", name, body={"value": value}).json())


@secret.command("list")
def list_secrets(as_json: Json = False) -> None:
    """List the names of the secrets."""
    columns: Columns = {"SECRET": "name", "SET BY": "set_by", "AT": time_of("set_at")}
    print_listing(get("secrets"), as_json, columns, "No secrets.")


@secret.command("delete")
def delete_secret(name: str, yes: Yes = False) -> None:
    """Remove a secret that nothing uses."""
    confirm(f'Delete the secret "{name}"?', yes)
    print_done(send("DELETE", "secrets", name).json())


@user.command("set")
def set_user(name: str, role: Annotated[Role, typer.Option(case_sensitive=False)] = Role.USER) -> None:
    """Add a user, or change their role."""
    print_done(send("PUT", "users", name, body={"role": role}).json())


@user.command("list")
def list_users(as_json: Json = False) -> None:
    """List the users."""
    print_listing(get("users"), as_json, {"USER": "name", "ROLE": "role"}, "No users.")


@user.command("remove")
def remove_user(name: str, yes: Yes = False) -> None:
    """Remove a user, with their tokens and LAN mail."""
    confirm(f'Remove the user "{name}"?', yes)
    print_done(send("DELETE", "users", name).json())


@token.command("create")
def create_token(
    user: str, label: Annotated[str, typer.Option(help="What it is for.")] = "", as_json: Json = False
) -> None:
    """Print a new token for a user. It is shown this once."""
    issued = post("users", user, "tokens", body={"label": label})
    if as_json:
        print_json(issued)
    else:
        tell(f"Token {issued['id']}, to be set as QJS_TOKEN:")
        print(issued["token"])


@token.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the tokens that have been issued."""
    columns: Columns = {
        "TOKEN": "id",
        "USER": "user",
        "LABEL": "label",
        "ISSUED": time_of("issued_at"),
        "REVOKED": time_of("revoked_at"),
    }
    print_listing(get("tokens"), as_json, columns, "No tokens.")


@token.command("revoke")
def revoke_token(number: int) -> None:
    """Revoke a token, by its number."""
    print_done(send("DELETE", "tokens", number).json())
