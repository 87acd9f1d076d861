"""Secrets, users and tokens."""

import sys
from typing import Annotated, Any

import typer

from qjs_cli.console_client import console_url, get, post, send
from qjs_cli.printing import Columns, Json, Yes, confirm, print_done, print_json, print_listing, tell, time_of
from qjs_contracts.refusal import Refused
from qjs_contracts.scopes import Scope
from qjs_contracts.statuses import Role

commands = typer.Typer()
secret = typer.Typer(help="Values that jobs and connections use as ${secret:NAME}.", no_args_is_help=True)
user = typer.Typer(help="Users and their roles.", no_args_is_help=True)
token = typer.Typer(help="Tokens for the command and the API.", no_args_is_help=True)


def _print_link(link: dict[str, Any], user: str | None) -> None:
    """Someone else, or a browser on another computer, may not reach the console at the address that we do."""
    from qjs_cli.local.doors import outer_url_of

    outer = outer_url_of(own := console_url())
    tell(f"To sign in, open this link within {link['minutes']} minutes. It works once.")
    print((((user or outer) and link["public_url"]) or outer or own).rstrip("/") + link["path"], flush=True)
    if outer and not user:
        tell(f"Or, on this computer: {own}{link['path']}")


def _piped(what: str) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise Refused(f"{what} must be UTF-8 text.") from None


@commands.command("sign-in")
def sign_in(user: Annotated[str | None, typer.Argument(help="By default, yourself.")] = None) -> None:
    """Print a link that signs someone in to the web console, once."""
    _print_link(post("sign-in-links", body={"user": user}), user)


@secret.command("set")
def set_secret(name: str) -> None:
    """Set a secret to what is on standard input, less the line end."""
    value = typer.prompt(f"Value of {name}", hide_input=True, err=True) if sys.stdin.isatty() else _piped("a secret")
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
def set_user(
    name: str,
    role: Annotated[Role | None, typer.Option(case_sensitive=False, help="By default as it was, or user.")] = None,
    provider: Annotated[str | None, typer.Option(help='The identity provider they sign in with; "" for none.')] = None,
) -> None:
    """Add a user, or change their role."""
    print_done(send("PUT", "users", name, body={"role": role, "provider": provider}).json())


@user.command("list")
def list_users(as_json: Json = False) -> None:
    """List the users."""
    columns: Columns = {
        "USER": "name",
        "ROLE": "role",
        "SIGNS IN WITH": lambda one: one["provider"] or ("a password" if one["has_password"] else None),
        "LAST SIGNED IN": time_of("signed_in_at"),
        "TOKENS": "tokens",
    }
    print_listing(get("users", limit=1_000_000), as_json, columns, "No users.")


@user.command("password")
def set_password() -> None:
    """Set your own password. From a pipe, give the current one, if there is one, and then the new one: a line each."""
    keys = ["current", "password"] if get("me")["has_password"] else ["password"]
    if sys.stdin.isatty():
        lines = [typer.prompt("Current password", hide_input=True, err=True) for _ in keys[1:]]
        lines.append(typer.prompt("New password", hide_input=True, confirmation_prompt=True, err=True))
    elif len(lines := _piped("a password").replace("\r\n", "\n").split("\n")) != len(keys):
        raise Refused("give two lines: the current password, and the new one." if keys[1:] else "give one line.")
    print_done(send("PUT", "me", "password", body=dict(zip(keys, lines, strict=True))).json())


@user.command("reset")
def reset_user(name: str, yes: Yes = False) -> None:
    """Remove a user's password, sign them out, and print a link with which they set a new one."""
    confirm(f'Remove the password of "{name}", and sign them out?', yes)
    _print_link(post("users", name, "reset"), name)


@user.command("remove")
def remove_user(name: str, yes: Yes = False) -> None:
    """Remove a user, with their tokens and LAN mail."""
    confirm(f'Remove the user "{name}"?', yes)
    print_done(send("DELETE", "users", name).json())


@token.command("create")
def create_token(
    user: Annotated[str | None, typer.Argument(help="By default, yourself.")] = None,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    scope: Annotated[Scope, typer.Option(case_sensitive=False, help="How much of the role it carries.")] = Scope.FULL,
    expires_in: Annotated[str | None, typer.Option(help="Such as 90d. By default, never.")] = None,
    as_json: Json = False,
) -> None:
    """Print a new token. It is shown this once."""
    whose = [] if user is None else ["users", user]
    issued = post(*whose, "tokens", body={"label": label, "scope": scope, "expires_in": expires_in})
    if as_json:
        print_json(issued)
    else:
        tell(f"Token {issued['id']}, to be set as QJS_TOKEN:")
        print(issued["token"])


@token.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List your tokens or, for an administrator, everybody's."""
    columns: Columns = {
        "TOKEN": "id",
        "USER": "user",
        "LABEL": "label",
        "SCOPE": "scope",
        "ISSUED": time_of("issued_at"),
        "EXPIRES": time_of("expires_at"),
        "REVOKED": time_of("revoked_at"),
    }
    print_listing(get("tokens", limit=1_000_000), as_json, columns, "No tokens.")


@token.command("revoke")
def revoke_token(number: int) -> None:
    """Revoke a token, by its number."""
    print_done(send("DELETE", "tokens", number).json())
