/* Where the timeline's lanes lie, which time they show, and how spans are found in them. */

const ROW_HEIGHT = 18, LANE_GAP = 5, HEADING_HEIGHT = 24, COUNTER_HEIGHT = 36;
/** In nanoseconds. */
const NARROWEST_VIEW = 100;

/** @type {Lanes} */
const timeline = data.lanes ?? {
	start: 0, end: 0, texts: [""], lanes: [], counters: [], total: 0, summarised: false, omitted: 0,
	spans: { start: [], length: [], name: [], state: [], count: [], busy: [], detail: [] },
	links: { from: [], to: [], time: [] },
};
const { spans, links } = timeline;

/**
 * A row of a lane. It has the spans from first up to last.
 * @typedef {{lane: Lane, top: number, first: number, last: number}} LaneRow
 */

/**
 * A stretch of the timeline's height, with its label. One without a lane or a counter is a heading.
 * @typedef {{label: string, note: string, top: number, height: number, lane?: Lane, counter?: Counter}} Band
 */

/** @param {Lane} lane */
function threadLabel({ thread, tid }) {
	return `${thread || "Thread"} ${tid}`;
}

/** @param {Lane} lane */
function laneLabel(lane) {
	return [lane.kind !== "queue" && threadLabel(lane), lane.title].filter(Boolean).join(", ");
}

/** @param {Counter} counter */
function peakLevel({ value }) {
	return value.reduce((a, b) => Math.max(a, b), 0);
}

function layOutLanes() {
	const bands = /** @type {Band[]} */ ([]), rows = /** @type {LaneRow[]} */ ([]);
	let top = RULER_HEIGHT;
	/** @param {Omit<Band, "top">} band */
	const add = (band) => {
		bands.push({ ...band, top });
		top += band.height;
	};

	timeline.lanes.forEach((lane, i) => {
		const before = timeline.lanes[i - 1], count = lane.rows.length - 1;
		const isNamed = lane.kind === "queue" || (before?.pid === lane.pid && before.tid === lane.tid);

		if (before?.pid !== lane.pid)
			add({ label: lane.process || "Process", note: `pid ${lane.pid}`, height: HEADING_HEIGHT });
		for (let row = 0; row < count; row++)
			rows.push({ lane, top: top + 3 + row * ROW_HEIGHT, first: lane.rows[row], last: lane.rows[row + 1] });
		add({
			label: isNamed ? lane.title : lane.thread || "Thread",
			note: isNamed ? "" : `${lane.tid} ${lane.title}`.trim(),
			height: count * ROW_HEIGHT + LANE_GAP,
			lane,
		});
	});
	if (timeline.counters.length)
		add({ label: "Counters", note: "", height: HEADING_HEIGHT });
	for (const counter of timeline.counters)
		add({ label: counter.name, note: `Peak ${formatValue(peakLevel(counter), counter.unit)}`, height: COUNTER_HEIGHT, counter });
	return { bands, laneRows: rows.filter((row) => row.first < row.last), lanesHeight: top };
}

const { bands, laneRows, lanesHeight } = layOutLanes();
const rowsById = [...laneRows].sort((a, b) => a.first - b.first), firstsOfRows = rowsById.map((row) => row.first);

/** @param {number} id Of a span, as below. */
function rowOfSpan(id) {
	return rowsById[firstAbove(firstsOfRows, id) - 1];
}

/** @param {number} id */
function spanEnd(id) {
	return spans.start[id] + spans.length[id];
}

/**
 * The last span of a row to start by a time, or else its first.
 * @param {LaneRow} row
 * @param {number} time
 */
function spanBefore({ first, last }, time) {
	return Math.max(first, firstAbove(spans.start, time, first, last) - 1);
}

/**
 * @param {number} id
 * @param {number} time
 */
function distanceToSpan(id, time) {
	return Math.max(0, spans.start[id] - time, time - spanEnd(id));
}

/**
 * @param {LaneRow} row
 * @param {number} time
 */
function nearestSpan(row, time) {
	const id = spanBefore(row, time);

	return id + 1 < row.last && distanceToSpan(id + 1, time) < distanceToSpan(id, time) ? id + 1 : id;
}

/**
 * Those that end at a span, and then those that leave it.
 * @param {number} id
 */
function linksOfSpan(id) {
	return [links.to, links.from].flatMap((ends) => {
		const found = [];

		for (let link = ends.indexOf(id); link >= 0; link = ends.indexOf(id, link + 1))
			found.push(link);
		return found;
	});
}

/** @param {number} link */
function isLaunch(link) {
	return !spans.state[links.to[link]];
}

/** @type {Span} */
const wholeTimeline = [timeline.start, Math.max(timeline.end, timeline.start + NARROWEST_VIEW)];

/**
 * Moves a view into the recorded time, and keeps its width if it can.
 * @param {Span} view
 * @returns {Span}
 */
function fitView([from, to]) {
	const low = Math.min(wholeTimeline[0], stripSpan[0] ?? Infinity), high = Math.max(wholeTimeline[1], stripSpan[1] ?? -Infinity);
	const width = Math.round(clamp(to - from, NARROWEST_VIEW, high - low)), start = Math.round(clamp(from, low, high - width));

	return [start, start + width];
}

function shownTime() {
	return fitView(state.span ?? state.range ?? wholeTimeline);
}
