// Plots the history of a drill that repeats, with the timeline's helpers.
{
  const rows = JSON.parse(document.getElementById("history").textContent);
  const plots = document.getElementById("trends");
  const MEASURES = [
    [3, "Upgrade", "until it completed or was turned back"],
    [4, "Rollback", "until it completed"],
    [5, "Recovery", "from the slowest fault"],
    [6, "Outage", "of the probe with the most"],
  ];
  const VERDICTS = ["pass", "inconclusive", "fail"];
  const [LEFT, RIGHT, TOP, BOTTOM] = [50, 18, 8, 20];
  // The most passes that a plot draws. The median rests on all.
  const MOST_MARKS = 2000;

  const figure = (title, about, height) => {
    const element = plots.appendChild(document.createElement("figure"));
    const caption = element.appendChild(document.createElement("figcaption"));
    caption.append(Object.assign(document.createElement("b"), { textContent: title }), about);
    const svg = add(element, "svg", { height, role: "img", "aria-label": `${title}: ${about}` });
    svg.onpointermove = showTip;
    svg.onpointerleave = () => (tooltip.hidden = true);
    return svg;
  };

  // Each verdict has a shape of its own: a dot, a square or a cross.
  const mark = (svg, verdict, x, y, size, lines) => {
    const r = verdict === "pass" ? size : 3.5;
    const element = verdict === "pass" ? add(svg, "circle", { cx: x, cy: y, r })
      : verdict === "fail" ? add(svg, "path", { d: `M${x - r},${y - r}l${2 * r},${2 * r}m0,${-2 * r}l${-2 * r},${2 * r}` })
      : add(svg, "rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r });
    element.setAttribute("class", verdict);
    tips.set(element, lines);
  };

  const rule = (svg, x1, x2, y1, y2) => add(svg, "line", { class: "grid", x1, x2, y1, y2 });
  const note = (svg, x, y, anchor, text) => add(svg, "text", { class: "faint", x, y, "text-anchor": anchor }, text);
  const short = (seconds) => (seconds >= 7200 ? `${seconds / 3600}h` : seconds >= 120 ? `${seconds / 60}m` : `${+seconds.toFixed(1)}s`);
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

  const drawSeries = (svg, column, title) => {
    const own = rows.filter((row) => row[column] !== null);
    const [first, last] = [rows[0][0], rows.at(-1)[0]], width = svg.clientWidth - LEFT - RIGHT, floor = 140 - BOTTOM;
    const highest = own.reduce((most, row) => Math.max(most, row[column]), 0.1);
    const step = SECONDS_A_TICK.find((it) => it * 4 >= highest) ?? highest, top = Math.ceil(highest / step) * step;
    const x = (number) => LEFT + width * (first === last ? 0.5 : (number - first) / (last - first));
    const y = (seconds) => floor - ((floor - TOP) * seconds) / top;
    for (let seconds = 0; seconds <= top * 1.001; seconds += step) {
      rule(svg, LEFT, LEFT + width, y(seconds), y(seconds));
      note(svg, LEFT - 8, y(seconds) + 4, "end", step < 60 ? `${+seconds.toFixed(1)}s` : short(seconds));
    }
    for (const number of new Set([first, Math.round((first + last) / 2), last])) {
      note(svg, x(number), floor + 15, "middle", number === first ? `round ${number}` : number);
    }
    const isDense = own.length > 100, every = Math.ceil(own.length / MOST_MARKS);
    svg.classList.toggle("dense", isDense);
    for (const verdict of VERDICTS) {
      for (const row of own.filter((it, index) => it[1] === verdict && (verdict !== "pass" || index % every === 0))) {
        const lines = [`Round ${row[0]}: ${verdict}`, `${title}: ${duration(row[column] * 1000)}`];
        mark(svg, verdict, x(row[0]), y(row[column]), isDense ? 1.8 : 3, lines);
      }
    }
    if (own.length < 10) return;
    const reach = Math.max(2, Math.round(own.length / 20)), points = [];
    for (let index = 0; index < own.length; index += Math.ceil(own.length / 200)) {
      const near = own.slice(Math.max(index - reach, 0), index + reach + 1);
      points.push(`${x(own[index][0])},${y(median(near.map((row) => row[column])))}`);
    }
    add(svg, "polyline", { class: "median", points: points.join(" ") });
  };

  const drawRollbacks = (svg) => {
    const left = 90, width = svg.clientWidth - left - RIGHT, x = (percent) => left + (width * percent) / 100;
    for (let percent = 0; percent <= 100; percent += width > 500 ? 10 : 25) {
      rule(svg, x(percent), x(percent), 2, 62);
      note(svg, x(percent), 76, "middle", `${percent}%`);
    }
    VERDICTS.forEach((verdict, index) => {
      const y = 12 + 20 * index, byPoint = new Map();
      note(svg, left - 12, y + 4, "end", verdict);
      for (const [number, , percent] of rows.filter((row) => row[1] === verdict && row[2] !== null)) {
        if (!byPoint.has(percent)) byPoint.set(percent, []);
        byPoint.get(percent).push(number);
      }
      for (const [percent, numbers] of byPoint) {
        const which = numbers.slice(0, 8).join(", ") + (numbers.length > 8 ? ` and ${numbers.length - 8} more` : "");
        const size = Math.min(2.5 + Math.log2(numbers.length) * 0.7, 8);
        mark(svg, verdict, x(percent), y, size, [`Rolled back at ${percent}%: ${verdict}`, `Round ${which}`]);
      }
    });
  };

  const drawTrends = () => {
    plots.replaceChildren();
    const has = (column) => rows.some((row) => row[column] !== null);
    const series = MEASURES.filter(([column]) => has(column)).map(([column, title, about]) => [figure(title, about, 140), column, title]);
    const about = "where each really went out; a larger dot is more rounds. Above, a line is the running median";
    const rollbacks = has(2) && figure("Rollback points", about, 82);
    if (rollbacks) rollbacks.parentElement.className = "wide";
    // Widths are known only once every figure has its place.
    series.forEach((it) => drawSeries(...it));
    if (rollbacks) drawRollbacks(rollbacks);
  };

  drawTrends();
  addEventListener("resize", drawTrends);
}
