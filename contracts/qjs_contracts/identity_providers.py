"""OpenID Connect providers that people sign in through."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from qjs_contracts.fields import Many, Strict, problem_at
from qjs_contracts.statuses import Role

_ISSUER = re.compile(r"(https://[\w.:\[\]-]+|http://(localhost|127\.0\.0\.1|\[::1])(:\d+)?)(/[^\s?#]*)?")


class RoleGroups(Strict):
    """The provider's groups whose members get each role. Someone in several gets the highest."""

    admin: Many[str] = Field([], description="Groups of administrators.")
    operator: Many[str] = Field([], description="Groups of operators.")
    viewer: Many[str] = Field([], description="Groups of viewers.")
    user: Many[str] = Field([], description="Groups of ordinary users.")


class IdentityProvider(Strict):
    """An OpenID Connect provider, so that people sign in with the firm's own accounts. Its name is on the button."""

    issuer: str = Field(description="Its address, without `/.well-known/openid-configuration`.")
    client_id: str = Field(min_length=1, description="What the provider calls this console.")
    client_secret: str | None = Field(None, min_length=1, description="Usually ${secret:NAME}.")
    name_claim: str = Field("email", description="The claim that is a user's name here. `email` must be verified.")
    roles: RoleGroups | None = Field(
        None, description="Lets in the members of these groups, and nobody else. Without it, only users added here."
    )
    groups_claim: str = Field("groups", description="The claim that lists someone's groups.")
    scope: str = Field("openid email profile", description="What is asked of the provider.")
    ca_file: str | None = Field(None, description="A certificate authority to trust beside the system's.")

    @model_validator(mode="after")
    def _is_openid(self) -> Self:
        if not _ISSUER.fullmatch(self.issuer) or "/.well-known/" in self.issuer:
            raise problem_at("issuer", "this must begin with https://, and end before /.well-known")
        if "openid" not in self.scope.split():
            raise problem_at("scope", 'this must include "openid"')
        if self.roles and not self.roles.stored():
            raise problem_at("roles", "name a group, or leave this out")
        return self

    def role_of(self, claims: Mapping[str, Any]) -> Role | None:
        given = claims.get(self.groups_claim)
        groups = given if isinstance(given, list) else [given]
        held = (role for role in reversed(Role) if any(one in groups for one in getattr(self.roles, role, ())))
        return next(held, None)
