"""A job's parents and dependants, laid out in columns for drawing."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import fetch

WIDTH, HEIGHT = 168, 44
_ACROSS, _DOWN = 216, 56
_GENERATIONS, _MOST_IN_ONE = 3, 12

_LINKS = """
SELECT * FROM (
    (SELECT parent_id, child_id, false AS on_failure FROM dependency WHERE {known} = ANY (:jobs) LIMIT 1000)
    UNION ALL (SELECT parent_id, child_id, true FROM fallback WHERE {known} = ANY (:jobs) LIMIT 1000)
) link ORDER BY parent_id, child_id
"""
_JOBS = """
SELECT id, name, CASE WHEN NOT active THEN 'inactive' WHEN hold_reason IS NOT NULL THEN 'on hold' END AS stopped,
       (SELECT status FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR')
        ORDER BY due_at DESC LIMIT 1) AS status
FROM job WHERE id = ANY (:jobs)
"""


@dataclass(frozen=True, slots=True)
class Box:
    x: int
    y: int
    name: str
    status: str | None
    stopped: str | None


@dataclass(frozen=True, slots=True)
class Family:
    boxes: list[Box]
    arrows: list[tuple[Box, Box, bool]]
    """From a parent to its child, and whether it is the parent's failure that starts the child."""
    width: int
    height: int
    is_whole: bool


async def family_of(db: AsyncConnection, job_id: int) -> Family:
    column_of, links, is_whole = {job_id: 0}, set(), True
    for direction, known, other in ((-1, "child_id", "parent_id"), (1, "parent_id", "child_id")):
        generation = [job_id]
        for distance in range(1, _GENERATIONS + 2):
            found = await fetch(db, _LINKS.format(known=known), jobs=generation) if generation else []
            relatives = list(dict.fromkeys(getattr(link, other) for link in found))
            generation = relatives[: _MOST_IN_ONE if distance <= _GENERATIONS else 0]
            is_whole &= generation == relatives
            column_of |= dict.fromkeys(generation, direction * distance)  # the longest way to it decides
            links |= {(link.parent_id, link.child_id, link.on_failure) for link in found}
    columns = [[job for job in column_of if column_of[job] == one] for one in sorted(set(column_of.values()))]
    tallest, jobs = max(map(len, columns)), {row.id: row for row in await fetch(db, _JOBS, jobs=list(column_of))}
    boxes = {
        job: Box(across * _ACROSS, (2 * down + tallest - len(column)) * _DOWN // 2, row.name, row.status, row.stopped)
        for across, column in enumerate(columns)
        for down, job in enumerate(column)
        if (row := jobs[job])
    }
    arrows = [
        (boxes[parent], boxes[child], failed)
        for parent, child, failed in sorted(links)
        if {parent, child} <= boxes.keys()
    ]
    width, height = (len(columns) - 1) * _ACROSS + WIDTH, (tallest - 1) * _DOWN + HEIGHT
    return Family(list(boxes.values()), arrows, width, height, is_whole)
