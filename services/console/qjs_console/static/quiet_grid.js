// The week as a grid of 168 hours, from Monday: filled by mouse, finger or keyboard, and read as quiet periods.

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const WEEK = 168;
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -23], End: [0, 23] };

const dayOf = (hour) => Math.floor(hour / 24);
const clock = (hour) => `${String(hour % 24).padStart(2, "0")}:00`;
const within = (value, one, other) => value >= Math.min(one, other) && value <= Math.max(one, other);
const clamp = (value, most) => Math.min(Math.max(value, 0), most);

// A stretch of up to a day is one period, even over midnight. A longer one is cut at each midnight.
function stretches(filled) {
  if (filled.every(Boolean)) return DAYS.map((_, day) => [day * 24, day * 24 + 24]);
  const found = [];
  for (let start = 0; start < WEEK; start++) {
    if (!filled[start] || filled.at(start - 1)) continue;
    let end = start;
    while (filled[end % WEEK]) end++;
    if (end - start <= 24) found.push([start, end]);
    else for (let from = start; from < end; from = dayOf(from) * 24 + 24) found.push([from, Math.min(end, dayOf(from) * 24 + 24)]);
  }
  return found;
}

function periodsOf(filled) {
  const daysByTimes = new Map();
  for (const [start, end] of stretches(filled)) {
    const times = start % 24 === 0 && end - start === 24 ? "" : ` ${clock(start)}-${clock(end)}`;
    daysByTimes.set(times, [...(daysByTimes.get(times) ?? []), dayOf(start) % 7]);
  }
  return [...daysByTimes].map(([times, days]) => {
    const named = days.sort().map((day) => DAYS[day]);
    const isRange = days.length > 2 && days.at(-1) - days[0] === days.length - 1;
    return (isRange ? `${named[0]}-${named.at(-1)}` : named.join(",")) + times;
  });
}

export function quietGrid(table) {
  const cells = [...table.querySelectorAll("td")];
  const read = () => cells.map((cell) => cell.ariaSelected === "true");
  const asOpened = String(read());
  const hourAt = (event) => cells.indexOf(document.elementFromPoint(event.clientX, event.clientY));
  let drag;

  function fill(wanted) {
    if (table.ariaReadOnly) return;
    read().forEach((filled, hour) => (cells[hour].ariaSelected = wanted(hour, filled)));
    table.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function stretch(to) {
    const { from, before } = drag;
    const inside = (hour) => within(dayOf(hour), dayOf(from), dayOf(to)) && within(hour % 24, from % 24, to % 24);
    fill((hour) => (inside(hour) ? !before[from] : before[hour]));
  }

  table.addEventListener("pointerdown", (event) => {
    const from = cells.indexOf(event.target);
    if (from < 0 || event.button) return;
    drag = { from, before: read() };
    table.setPointerCapture(event.pointerId);
    stretch(from);
  });
  table.addEventListener("pointermove", (event) => drag && hourAt(event) >= 0 && stretch(hourAt(event)));
  table.addEventListener("pointerup", () => (drag = null));
  // A finger that turns out to be scrolling has chosen nothing.
  table.addEventListener("pointercancel", () => {
    if (drag) fill((hour) => drag.before[hour]);
    drag = null;
  });
  table.addEventListener("focusin", (event) => cells.forEach((cell) => (cell.tabIndex = cell === event.target ? 0 : -1)));
  table.addEventListener("keydown", (event) => {
    const [from, move] = [cells.indexOf(event.target), MOVES[event.key]];
    if (move) {
      const to = clamp(dayOf(from) + move[0], 6) * 24 + clamp((from % 24) + move[1], 23);
      const passed = (hour) => (move[0] ? hour === to : within(hour, from, to));
      if (event.shiftKey) fill((hour, filled) => (passed(hour) ? cells[from].ariaSelected === "true" : filled));
      cells[to].focus();
    } else if (event.key === " " || event.key === "Enter") fill((hour, filled) => filled !== (hour === from));
    else return;
    event.preventDefault();
  });

  return {
    clear: () => fill(() => false),
    stripe: (hours) => cells.forEach((cell, hour) => cell.classList.toggle("partly", hours.includes(hour))),
    // A grid that is as it was keeps its writer's own words.
    periods: () => (String(read()) === asOpened ? JSON.parse(table.dataset.written) : periodsOf(read())),
  };
}
