"""What a service reads from its environment."""

from typing import Any, Literal, TypeVar

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from qjs_contracts.refusal import Refused
from qjs_infra.trust import check_broker_url, check_database_url


class ProcessEnvironment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="QJS_", env_ignore_empty=True)

    lease_seconds: float = Field(30, ge=3, le=3600)
    shutdown_seconds: float = Field(20, ge=0)
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(0, ge=0, le=65535)
    metrics_jobs: int = Field(1000, ge=0, le=20_000)
    log_level: Literal["info", "warning", "error"] = "info"


class WayToConsole(ProcessEnvironment):
    url: str
    ca_file: str | None = None
    private_network: bool = False


class MachineEnvironment(WayToConsole):
    machine_token: SecretStr


class Environment(ProcessEnvironment):
    database_url: SecretStr
    broker_url: SecretStr
    broker_api_url: SecretStr | None = None
    secret_key: SecretStr
    token: SecretStr | None = None


S = TypeVar("S", bound=ProcessEnvironment)


def read_settings(kind: type[S], *advice: str, **given: Any) -> S:
    try:
        return kind(**given)
    except ValidationError as invalid:
        problems = [
            f"QJS_{str(error['loc'][0]).upper()}: {'not set' if error['type'] == 'missing' else error['msg']}."
            for error in invalid.errors()
        ]
        raise Refused(*problems, *advice) from None


def read_environment() -> Environment:
    environment = read_settings(Environment, "`qjs env` prints the settings of the installation to join.")
    check_database_url(environment.database_url.get_secret_value())
    check_broker_url(environment.broker_url.get_secret_value())
    return environment
