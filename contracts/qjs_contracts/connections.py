"""Named connections to other servers."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic import Field, model_validator

from qjs_contracts.durations import parse_duration
from qjs_contracts.fields import Strict, checked_by, problem_at
from qjs_contracts.file_names import MailText
from qjs_contracts.placeholders import fill, placeholders, throughout
from qjs_contracts.recipients import Sender
from qjs_contracts.refusal import Refused

MAIL = "mail"
MAIL_SCHEMES = ("smtp", "smtps")


def parse_rate(text: str) -> tuple[int, timedelta]:
    """Read `30/minute` or `30/5m`."""
    amount, _, period = (part.strip() for part in text.partition("/"))
    if not amount.isdecimal() or not 0 < int(amount) <= 1_000_000 or not period:
        raise ValueError(f'"{text}" is not a rate. Write it as 30/minute or 100/5m')
    return int(amount), parse_duration(period if period[0].isdigit() else f"1{period}")


def _secret(secrets: Mapping[str, str], name: str) -> str:
    if name not in secrets:
        raise Refused(f'the secret "{name}" is not set. Set it with: qjs secret set {name}')
    return secrets[name]


def with_secrets(text: str, secrets: Mapping[str, str]) -> str:
    return fill(text, lambda _, name: _secret(secrets, name))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class OAuth(Strict):
    """With a refresh token it acts for that token's user, and with none as the application itself."""

    provider: Literal["microsoft", "google"] | None = Field(None, description="Gives `token_url` and `scope`.")
    tenant: str = Field("common", pattern=r"^[\w.-]+$", description="Microsoft 365: the directory's id or domain.")
    token_url: str | None = Field(None, description="For another provider.")
    client_id: str = Field(description="The application's id.")
    client_secret: str | None = Field(None, description="Usually ${secret:NAME}.")
    refresh_token: str | None = Field(None, description="Usually ${secret:NAME}.")
    scope: str | None = Field(None, description="In place of the provider's for mail.")

    @model_validator(mode="after")
    def _has_a_safe_server(self) -> Self:
        if not (self.provider or self.token_url):
            raise ValueError("this needs provider or token_url")
        address = urlsplit(self.token_url or "https://")
        if address.scheme != "https" and not (address.scheme == "http" and is_loopback(address.hostname or "")):
            raise problem_at("token_url", "this must begin with https://")
        return self

    def settings(self, scheme: str) -> dict[str, str]:
        own = {"token_url": "https://oauth2.googleapis.com/token"} if self.provider == "google" else {}
        if self.provider == "microsoft":
            right = {"smtp": "SMTP.Send", "imap": "IMAP.AccessAsUser.All", "pop3": "POP.AccessAsUser.All"}.get(
                scheme[:4]
            )
            for_a_user = f"https://outlook.office.com/{right or '.default'} offline_access"
            own["token_url"] = f"https://login.microsoftonline.com/{self.tenant}/oauth2/v2.0/token"
            own["scope"] = for_a_user if self.refresh_token else "https://outlook.office365.com/.default"
        return own | self.stored()


class Connection(Strict):
    """A server that qjs talks to. The one called `mail` sends all mail."""

    url: str = Field(description="Such as smtp://user@mail.example.com:587 or smtps://mail.example.com.")
    user: str | None = Field(None, description="In place of the one in the URL.")
    password: str | None = Field(None, description="In place of the one in the URL; usually ${secret:NAME}.")
    from_: Sender | None = Field(None, alias="from", description="Mail: the sender.")
    tls: Literal["required", "off"] = Field("required", description="Mail and FTP: `off` for a server that has no TLS.")
    ca_file: str | None = Field(None, description="A certificate authority to trust beside the system's.")
    rate: Annotated[str, checked_by(parse_rate)] | None = Field(
        None, description="Mail: the most that is sent, such as 30/minute."
    )
    footer: MailText | None = Field(None, description="Mail: text below every report.")
    zip_over_mb: float = Field(
        2, ge=0, description="Mail: a larger attachment is zipped, unless it is compressed already."
    )
    zip_extension: str = Field("zip", pattern=r"^\w{0,10}$", description="Mail: such as piz. Empty to zip nothing.")
    max_mb: float = Field(25, gt=0, le=500, description="Mail: the largest mail, if the server allows that much.")
    oauth: OAuth | None = Field(None, description="Signs in by OAuth 2, in place of a password.")
    host_key: str | None = Field(None, description="SFTP: the server's public key.")
    private_key: str | None = Field(None, description="SFTP: ${secret:NAME} of a key; `password` is its passphrase.")

    @property
    def scheme(self) -> str:
        """Without the name of a driver, as in `postgresql+asyncpg`."""
        scheme = self.url.partition(":")[0].partition("+")[0].lower()
        return {"postgres": "postgresql", "mysql": "mariadb"}.get(scheme, scheme)

    def address(self, secrets: Mapping[str, str]) -> SplitResult:
        """The URL, with its secrets filled in."""
        return urlsplit(fill(self.url, lambda _, name: quote(_secret(secrets, name), safe="")))

    def credentials(self, secrets: Mapping[str, str]) -> tuple[str, str]:
        """The user and the password; empty where there is none."""
        address = self.address(secrets)
        user, password = (
            with_secrets(given, secrets) if given else unquote(in_url or "")
            for given, in_url in ((self.user, address.username), (self.password, address.password))
        )
        return user, password

    def resolved(self, secrets: Mapping[str, str]) -> dict[str, Any]:
        """Its stored keys with the secrets filled in, and `scheme`, `host`, `port`, `path`, `user` and `password`."""
        filled = partial(throughout, change=partial(with_secrets, secrets=secrets))
        address, (user, password) = self.address(secrets), self.credentials(secrets)
        parts = {"scheme": self.scheme, "host": address.hostname, "port": address.port, "path": unquote(address.path)}
        oauth = {"oauth": filled(self.oauth.settings(self.scheme))} if self.oauth else {}
        return {**filled(self.stored()), **parts, **oauth, "url": address.geturl(), "user": user, "password": password}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        # The URL is never quoted back: it may hold a password.
        try:
            address = self.address(dict.fromkeys(placeholders(self.url, "secret"), "secret"))
            well_formed = bool(address.scheme) and "://" in self.url and address.port != 0
        except (ValueError, Refused):
            well_formed = False
        if not well_formed or "@" in address.path + address.fragment + address.query.partition("=")[0]:
            raise problem_at(
                "url", "not a URL like smtp://user@host:587. A password with / ? or # goes under the key password"
            )
        if self.private_key and fill(self.private_key, lambda *_: "").strip():
            raise problem_at("private_key", "a key is kept as a secret. Write ${secret:NAME}, and use qjs secret set")
        if address.scheme in MAIL_SCHEMES:
            if not address.hostname:
                raise problem_at("url", "a mail server's URL needs its host")
            if not self.from_:
                raise ValueError("a mail connection needs its sender, as in from: scheduler@example.com")
            if self.tls == "off" and (self.password or address.password or self.oauth):
                raise problem_at("tls", "a password is never sent without TLS")
        return self
