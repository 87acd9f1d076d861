"""What `qjs doctor` asks of an executor about its machine, and the answer. It travels as an errand."""

from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_infra.database import execute, fetch_one


class Survey(BaseModel):
    id: int = 0
    folders: dict[str, str] = {}
    """Paths, by name."""
    servers: dict[str, tuple[str, int]] = {}
    """Hosts and ports, by connection."""
    programs: list[str] = []


class Finding(BaseModel):
    kind: Literal["folder", "server", "program"]
    name: str
    trouble: str = Field(max_length=500)
    is_minor: bool = False


class Findings(BaseModel):
    id: int = Field(ge=0, lt=2**63)
    troubles: list[Finding]
    clock: float = Field(ge=0, le=1e11)
    """The machine's, in seconds since 1970."""


def survey_kind(executor: int | None) -> str:
    return f"survey {executor}"


async def next_survey(engine: AsyncEngine, executor: int | None, findings: Findings | None) -> Survey | None:
    """Hand in the findings of the last one, if there was one."""
    async with engine.begin() as db:
        if findings:
            await execute(
                db,
                """UPDATE errand SET answer = CAST(:findings AS jsonb) || jsonb_build_object(
                       'ahead', CAST(:clock AS float8) - extract(epoch FROM clock_timestamp()))
                   WHERE id = :id AND kind = :kind""",
                findings=findings.model_dump_json(),
                clock=findings.clock,
                id=findings.id,
                kind=survey_kind(executor),
            )
        sql = "SELECT id, request FROM errand WHERE answer IS NULL AND kind = :kind ORDER BY id LIMIT 1"
        asked = await fetch_one(db, sql, kind=survey_kind(executor))
    return Survey.model_validate(asked.request | {"id": asked.id}) if asked else None
