"""How much of its user's role a token carries."""

from enum import StrEnum

from qjs_contracts.statuses import Role


class Scope(StrEnum):
    """Each allows all that the ones before it do."""

    READ = "read"
    RUN = "run"
    OPERATE = "operate"
    ADMIN = "admin"
    FULL = "full"

    def covers(self, other: "Scope") -> bool:
        order = list(Scope)
        return order.index(self) >= order.index(other)

    def suits(self, role: Role) -> bool:
        return role.covers({Scope.OPERATE: Role.OPERATOR, Scope.ADMIN: Role.ADMIN}.get(self, Role.USER))

    def narrow(self, role: Role, *, acting: bool) -> Role:
        """The role that is left. With `run`, an operator starts any job, but sees what a viewer does."""
        most = Role.ADMIN
        if not self.covers(Scope.ADMIN):
            most = Role.OPERATOR if self.covers(Scope.RUN if acting else Scope.OPERATE) else Role.VIEWER
        return most if role.covers(most) else role


def scope_for(role: Role, *, acting: bool) -> Scope:
    """What a token needs for something that is open to this role."""
    return {Role.ADMIN: Scope.ADMIN, Role.OPERATOR: Scope.OPERATE}.get(role, Scope.RUN if acting else Scope.READ)
