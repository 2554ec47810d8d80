/*
 * Paints the lanes. As with the flame graph, the canvas sticks in the window while the space of all
 * lanes scrolls by. It is told what to draw, and follows no state.
 */

/** Beyond so many in view, launch lines would hide the spans. */
const MOST_LAUNCHES = 300;
const STATE_NAMES = ["", "Running", "Runnable", "Blocked"];
const STATE_COLOURS = ["", "--kind-jit", "--kind-user", "--frame-plain"];

/**
 * @typedef {object} Scene
 * @property {Span} view
 * @property {number} width
 * @property {number[]} marked Spans to outline, with their links.
 * @property {Uint8Array | null} matches By text, while there is a search.
 * @property {Span | null} dragged
 */

/**
 * @typedef {object} Brush
 * @property {CanvasRenderingContext2D} context
 * @property {(time: number) => number} xOf Far-off times are brought near, where a canvas is exact.
 * @property {(name: string) => string} colour
 * @property {number} letterWidth
 */

/** @param {number} id */
function spanName(id) {
	return timeline.texts[spans.name[id]] || STATE_NAMES[spans.state[id]];
}

/**
 * @param {Lane} lane
 * @param {number} id
 */
function spanColour(lane, id) {
	return STATE_COLOURS[spans.state[id]] || (lane.kind === "queue" ? "--lane-work" : "--kind-kernel");
}

/**
 * @param {Scene} scene
 * @param {Brush} brush
 * @param {LaneRow} row
 * @param {number} id
 */
function paintSpan({ matches, width: edge }, { context, xOf, colour, letterWidth }, { lane, top }, id) {
	const x = Math.max(-1, Math.floor(xOf(spans.start[id]))), room = Math.min(edge + 1, Math.floor(xOf(spanEnd(id)))) - x;
	const width = room > 3 ? room - 1 : Math.max(1, room), height = ROW_HEIGHT - 1;
	const isMatch = matches?.[spans.name[id]], strength = matches && !isMatch ? 0.3 : 1;
	const paint = isMatch ? "--frame-match" : spanColour(lane, id);
	// Joined spans are filled as high as they were busy.
	const busy = spans.count[id] > 1 ? Math.ceil(height * spans.busy[id] / (spans.length[id] || 1)) : height;

	context.globalAlpha = strength * (busy < height && !spans.state[id] ? 0.35 : 1);
	context.fillStyle = colour(busy < height && spans.state[id] === 1 ? "--frame-plain" : paint);
	context.fillRect(x, top, width, height);
	context.globalAlpha = strength;
	if (spans.count[id] > 1) {
		context.fillStyle = colour(spans.state[id] ? STATE_COLOURS[1] : paint);
		context.fillRect(x, top + height - busy, width, busy);
	}
	if (width > 44) {
		context.fillStyle = colour(paint === "--frame-plain" ? "--muted" : "--frame-text");
		context.fillText(fitLabel(spanName(id), (width - 6) / letterWidth), x + 3, top + ROW_HEIGHT / 2, width - 5);
	}
	context.globalAlpha = 1;
}

/**
 * Of the spans that lie within one pixel, a match is painted, or else the longest.
 * @param {Scene} scene
 * @param {Brush} brush
 * @param {LaneRow} row
 */
function paintRow(scene, brush, row) {
	const [from, to] = scene.view, last = firstAbove(spans.start, to, row.first, row.last);
	/** @param {number} id */
	const rank = (id) => scene.matches?.[spans.name[id]] ? Infinity : spans.length[id];
	const slivers = /** @type {Map<number, number>} */ (new Map());

	for (let id = spanBefore(row, from); id < last; id++) {
		const pixel = Math.floor(brush.xOf(spans.start[id]));

		if (spanEnd(id) < from)
			continue;
		if (pixel < Math.floor(brush.xOf(spanEnd(id))))
			paintSpan(scene, brush, row, id);
		else if (rank(id) >= rank(slivers.get(pixel) ?? id))
			slivers.set(pixel, id);
	}
	for (const id of slivers.values())
		paintSpan(scene, brush, row, id);
}

/**
 * From 0 to its highest level in the whole time.
 * @param {Scene} scene
 * @param {Brush} brush
 * @param {Counter} counter
 * @param {number} top
 */
function paintCounter({ view, width }, { context, xOf, colour }, counter, top) {
	const { time, value } = counter, peak = peakLevel(counter), highest = new Float64Array(width);

	for (let i = Math.max(0, firstAbove(time, view[0]) - 1); time[i] <= view[1]; i++) {
		const first = clamp(Math.floor(xOf(time[i])), 0, width - 1), last = Math.min(xOf(time[i + 1] ?? timeline.end), width);

		for (let x = first; x === first || x < last; x++)
			highest[x] = Math.max(highest[x], value[i]);
	}
	context.fillStyle = colour("--bar");
	highest.forEach((level, x) => level && context.fillRect(x, top + COUNTER_HEIGHT - 2, 1, -Math.ceil(level / peak * (COUNTER_HEIGHT - 6))));
}

/**
 * @param {Brush} brush
 * @param {number} link
 * @param {number} head The size of its arrow.
 */
function paintLink({ context, xOf }, link, head) {
	const from = rowOfSpan(links.from[link]).top, to = rowOfSpan(links.to[link]).top, way = to > from ? 1 : -1;
	const x0 = xOf(links.time[link]), y0 = from + (1 + way) * ROW_HEIGHT / 2;
	const x1 = xOf(spans.start[links.to[link]]) + 0.5, y1 = to + (1 - way) * ROW_HEIGHT / 2, neck = y1 - 1.6 * head * way;

	context.beginPath();
	context.moveTo(x0, y0);
	context.bezierCurveTo(x0, (y0 + neck) / 2, x1, (y0 + neck) / 2, x1, neck);
	context.stroke();
	context.beginPath();
	context.moveTo(x1, y1);
	context.lineTo(x1 - head, neck);
	context.lineTo(x1 + head, neck);
	context.fill();
}

/**
 * It stops at one more than can be drawn.
 * @param {Span} view
 */
function launchesIn([from, to]) {
	const found = [];

	for (let link = 0; link < links.to.length && found.length <= MOST_LAUNCHES; link++) {
		if (links.time[link] <= to && spans.start[links.to[link]] >= from && isLaunch(link))
			found.push(link);
	}
	return found;
}

/**
 * @param {Scene} scene
 * @param {Brush} brush
 */
function paintLinks({ view, marked }, brush) {
	const { context, xOf, colour } = brush, launches = launchesIn(view);

	context.strokeStyle = context.fillStyle = colour("--muted");
	context.lineWidth = 1;
	context.globalAlpha = launches.length > 30 ? 0.35 : 0.7;
	for (const link of launches.length > MOST_LAUNCHES ? [] : launches)
		paintLink(brush, link, 2.5);
	context.globalAlpha = 1;
	context.strokeStyle = context.fillStyle = colour("--accent");
	context.lineWidth = 2;
	for (const id of marked) {
		const x = xOf(spans.start[id]);

		context.strokeRect(x, rowOfSpan(id).top, Math.max(1, xOf(spanEnd(id)) - x), ROW_HEIGHT - 1);
		for (const link of linksOfSpan(id).slice(0, MOST_LAUNCHES))
			paintLink(brush, link, 4);
	}
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} space
 * @param {Scene} scene
 */
function paintScene(canvas, space, scene) {
	const { view, width, dragged } = scene, height = Math.min(lanesHeight, innerHeight);
	const context = prepareCanvas(canvas, width, height), colour = themeColours();
	const scroll = Math.round(canvas.getBoundingClientRect().top - space.getBoundingClientRect().top);
	/** @type {(top: number, size: number) => boolean} */
	const isShown = (top, size) => top + size > scroll && top < scroll + height;
	/** @param {number} time */
	const xOf = (time) => clamp((time - view[0]) / (view[1] - view[0]) * width, -10 * width, 11 * width);

	context.font = `11px ${colour("--mono")}`;
	context.textBaseline = "middle";
	const brush = { context, xOf, colour, letterWidth: context.measureText("m").width };
	context.fillStyle = colour("--hover");
	for (const { x } of rulerMarks(view, width))
		context.fillRect(x, 0, 1, height);
	context.save();
	context.translate(0, -scroll);
	for (const { top, height: size, counter } of bands) {
		if (counter && isShown(top, size))
			paintCounter(scene, brush, counter, top);
	}
	for (const row of laneRows.filter(({ top }) => isShown(top, ROW_HEIGHT)))
		paintRow(scene, brush, row);
	paintLinks(scene, brush);
	context.restore();

	context.fillStyle = colour("--surface");
	context.fillRect(0, 0, width, RULER_HEIGHT);
	paintRuler(context, view, width);
	if (dragged) {
		context.fillStyle = `${colour("--accent")}33`;
		context.fillRect(xOf(dragged[0]), 0, xOf(dragged[1]) - xOf(dragged[0]), height);
	}
}
