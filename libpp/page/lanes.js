/* The timeline's panel: moving through time, picking a span and following its links. */

const lanesCanvas = /** @type {HTMLCanvasElement} */ (byId("lanes-canvas"));
const lanesSearch = /** @type {HTMLInputElement} */ (byId("lanes-search"));
const lanesSpace = byId("lanes-space");

const lanesPointer = {
	hovered: /** @type {number | null} */ (null),
	dragged: /** @type {Span | null} */ (null),
};

const matchingTexts = remembered(() => state.filter, () => {
	const matches = matcherOf(state.filter);

	return matches && Uint8Array.from(timeline.texts, (text) => Number(matches(text)));
});

function matchingSpans() {
	const matches = matchingTexts();

	return matches && [...spans.name.keys()].filter((id) => matches[spans.name[id]]);
}

function paintLanes() {
	const { hovered, dragged } = lanesPointer, width = lanesSpace.clientWidth;

	if (width) {
		paintScene(lanesCanvas, lanesSpace, {
			view: shownTime(), width, dragged, matches: matchingTexts(),
			marked: [state.picked, hovered].flatMap((id) => id ?? []),
		});
	}
}

/**
 * @param {number} id
 * @returns {[string, string][]}
 */
function spanFacts(id) {
	const length = spans.length[id], isJoined = spans.count[id] > 1, stateName = STATE_NAMES[spans.state[id]];
	const details = timeline.texts[spans.detail[id]].split("\n").filter(Boolean).map((line) => {
		const [, label = "", value = line] = /^(.*?): (.*)$/s.exec(line) ?? [];
		const [, amount, unit] = /^(\d+) (ns|bytes)$/.exec(value) ?? [];

		return [capitalised(label.replaceAll("_", " ")), amount ? formatValue(Number(amount), unit) : value];
	});

	return /** @type {[string, string][]} */ ([
		stateName && [isJoined ? "Mostly" : "State", stateName],
		["Length", formatValue(length, "ns")],
		isJoined && ["Summary of", `${formatCount(spans.count[id], "span")}, busy for ${formatShare(spans.busy[id], length)}`],
		["Start", formatTime(spans.start[id], Math.max(1, length / 10))],
		["On", laneLabel(rowOfSpan(id).lane)],
		...details,
	].filter(Boolean));
}

/**
 * The least change of the view that shows a span.
 * @param {number} id
 * @returns {Partial<State>}
 */
function placeOfSpan(id) {
	const [from, to] = shownTime(), start = spans.start[id] - (to - from) / 3;

	return { picked: id, ...(spanEnd(id) < from || spans.start[id] > to) && { span: fitView([start, start + to - from]) } };
}

/**
 * @param {number} id
 * @param {number} link
 */
function linkButton(id, link) {
	const isCause = links.to[link] === id, other = isCause ? links.from[link] : links.to[link];
	const delay = formatValue(Math.max(0, spans.start[links.to[link]] - links.time[link]), "ns");
	const words = isLaunch(link) ? [isCause ? "Launched by" : "Launched", spanName(other)] :
		[isCause ? "Woken by" : "Woke", threadLabel(rowOfSpan(other).lane)];

	return stateLink({}, placeOfSpan(other), `${words.join(" ")}, ${delay} ${isCause ? "earlier" : "later"}`);
}

function drawPicked() {
	const id = state.picked, mostLinks = 4;

	byId("picked").hidden = id === null;
	if (id === null)
		return;
	const found = linksOfSpan(id);
	fill(byId("picked"),
		el("p", {}, el("strong", { class: "code" }, spanName(id)),
			...found.slice(0, mostLinks).map((link) => linkButton(id, link)),
			found.length > mostLinks && el("span", { class: "muted" }, `and ${formatNumber(found.length - mostLinks)} more`)),
		el("p", {}, ...spanFacts(id).map(([label, value]) => el("span", {}, el("span", { class: "muted" }, label), ` ${value}`))));
}

function drawLanesHint() {
	const view = shownTime(), isCrowded = launchesIn(view).length > MOST_LAUNCHES;

	fill(byId("lanes-hint"),
		el("span", {}, `${formatSpan(view)}. Drag to zoom${isCrowded ? " and see launch lines" : ""}; click a span for its links.`),
		state.span && data.events.length > 0 &&
			stateLink({}, { ...goTo("flame"), range: view, span: null, zoom: [] }, "Flame graph of this time"));
}

/** @param {number} id */
function scrollToSpan(id) {
	const top = lanesSpace.getBoundingClientRect().top + rowOfSpan(id).top;
	const floor = innerHeight - byId("picked").offsetHeight;

	scrollBy(0, Math.min(0, top - RULER_HEIGHT) + Math.max(0, top + ROW_HEIGHT - floor));
}

/** @type {StateListener} */
function drawLanes(changed) {
	lanesPointer.hovered = null;
	if (changed.has("filter")) {
		const found = matchingSpans();

		if (lanesSearch.value !== state.filter)
			lanesSearch.value = state.filter;
		byId("lanes-matched").textContent = !found ? "" :
			found.length ? `${formatCount(found.length, "span")}; Enter picks the longest` : "No match";
	}
	byId("lanes-reset").toggleAttribute("disabled", !state.span);
	drawLanesHint();
	drawPicked();
	if (changed.has("picked") && state.picked !== null)
		scrollToSpan(state.picked);
	paintLanes();
}

/**
 * @param {Span} view
 * @param {boolean} replace As for setState().
 */
function showTime(view, replace = false) {
	setState({ span: fitView(view) }, replace && state.span !== null);
}

/**
 * @param {number} factor Above 1 shows more time.
 * @param {number} [fixed] The time that stays in its place: by default the picked span's, if it is shown.
 */
function zoomLanes(factor, fixed) {
	const [from, to] = shownTime(), picked = spans.start[state.picked ?? -1];

	fixed ??= picked >= from && picked <= to ? picked : (from + to) / 2;
	if (factor > 1 || to - from > NARROWEST_VIEW)
		showTime([fixed - (fixed - from) * factor, fixed + (to - fixed) * factor], true);
}

/** @param {number} share Of the view's width. */
function panLanes(share) {
	const [from, to] = shownTime();

	showTime([from + share * (to - from), to + share * (to - from)], true);
}

/**
 * With its launch in view, or what it launched.
 * @param {number | null} id
 */
function zoomToSpan(id) {
	if (id === null)
		return;
	const ids = [id, ...linksOfSpan(id).filter(isLaunch).slice(0, MOST_LAUNCHES).flatMap((link) => [links.from[link], links.to[link]])];
	const from = Math.min(...ids.map((each) => spans.start[each])), to = Math.max(...ids.map(spanEnd));
	const margin = (to - from || 10_000) / 4;

	setState({ picked: id, span: fitView([from - margin, to + margin]) });
}

/** @param {number} id */
function pickSpan(id) {
	setState(placeOfSpan(id), state.picked !== null);
	speak(`${spanName(id)}. ${spanFacts(id).map((fact) => fact.join(" ")).join(". ")}`);
}

function pickLongestMatch() {
	const found = matchingSpans();

	lanesCanvas.focus({ preventScroll: true });
	if (found?.length)
		zoomToSpan(found.reduce((longest, id) => spans.length[id] > spans.length[longest] ? id : longest));
}

/**
 * @param {number} across Spans.
 * @param {number} down Rows.
 */
function stepPicked(across, down) {
	const id = state.picked, [from, to] = shownTime();

	if (id === null)
		return laneRows.length && pickSpan(nearestSpan(laneRows[0], (from + to) / 2));
	const row = rowOfSpan(id), next = laneRows[clamp(laneRows.indexOf(row) + down, 0, laneRows.length - 1)];
	const middle = (clamp(spans.start[id], from, to) + clamp(spanEnd(id), from, to)) / 2;
	return pickSpan(next === row ? clamp(id + across, row.first, row.last - 1) : nearestSpan(next, middle));
}

/** @param {MouseEvent} event */
function timeUnder(event) {
	const { left, width } = lanesSpace.getBoundingClientRect(), [from, to] = shownTime();

	return from + clamp((event.clientX - left) / width, 0, 1) * (to - from);
}

/**
 * A narrow span is hit from a few pixels away.
 * @param {MouseEvent} event
 */
function spanUnder(event) {
	const { top, width } = lanesSpace.getBoundingClientRect(), y = event.clientY - top, [from, to] = shownTime();
	const row = laneRows.find((each) => y >= each.top && y < each.top + ROW_HEIGHT), time = timeUnder(event);
	const id = row ? nearestSpan(row, time) : null;

	return id !== null && distanceToSpan(id, time) <= 3 * (to - from) / width ? id : null;
}

/** @param {MouseEvent} event */
function showLevel(event) {
	const y = event.clientY - lanesSpace.getBoundingClientRect().top;
	const counter = bands.find(({ top, height }) => y >= top && y < top + height)?.counter;
	const level = counter?.value[firstAbove(counter.time, timeUnder(event)) - 1];

	if (counter && level !== undefined)
		showTooltip(event.clientX, event.clientY, counter.name, [["Level", formatValue(level, counter.unit)]]);
}

/** @param {PointerEvent | null} event */
function hoverLanes(event) {
	const id = event && spanUnder(event);

	hideTooltip();
	if (event && id !== null)
		showTooltip(event.clientX, event.clientY, spanName(id), spanFacts(id));
	else if (event)
		showLevel(event);
	if (id !== lanesPointer.hovered) {
		lanesPointer.hovered = id;
		paintLanes();
	}
}

/**
 * A plain wheel is left to scroll the page. A pinch arrives as a wheel with Ctrl.
 * @param {WheelEvent} event
 */
function wheelLanes(event) {
	const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);

	if (event.ctrlKey || event.metaKey)
		zoomLanes(2 ** clamp(event.deltaY / 100, -1, 1), timeUnder(event));
	else if (sideways)
		panLanes((event.deltaX || event.deltaY) / lanesSpace.clientWidth);
	else
		return;
	event.preventDefault();
}

function buildLanes() {
	const { summarised, omitted, total } = timeline, states = new Set(spans.state);
	const kinds = new Set(timeline.lanes.map((lane) => lane.kind));
	/** @type {(name: string, label: string) => HTMLElement} */
	const entry = (name, label) => el("li", {}, swatch(name), label);

	lanesSpace.style.height = `${lanesHeight}px`;
	for (const { label, note, top, height, lane, counter } of bands) {
		byId("lane-labels").append(el("li",
			{ class: lane?.kind ?? (counter ? "counter" : "heading"), style: `top: ${top}px; height: ${height}px` },
			el("span", { title: `${label} ${note}`.trim() }, el("span", {}, label), el("span", { class: "muted" }, note))));
	}
	fill(byId("lanes-legend"),
		...STATE_NAMES.map((name, i) => i > 0 && states.has(i) && entry(STATE_COLOURS[i], name)),
		kinds.has("spans") && entry("--kind-kernel", "Call or marker"),
		kinds.has("queue") && entry("--lane-work", "Device work"));
	byId("lanes-notice").hidden = !summarised && !omitted;
	fill(byId("lanes-notice"),
		summarised && `This timeline is summarised: it had ${formatCount(total, "span")}, and short neighbours were joined. `,
		omitted > 0 && `It leaves out the least busy ${formatCount(omitted, "lane")}. `,
		"opreport --since and --until give a shorter time in more detail.");
}

function startLanes() {
	addPanel({ id: "timeline", group: "Profile", label: "Timeline", element: byId("lanes"),
		timed: true, draw: drawLanes, focus: lanesCanvas });
	buildLanes();
	onRepaint(paintLanes);
	addEventListener("scroll", paintLanes);
	onPointer(lanesCanvas, {
		hover: hoverLanes,
		drag(press, now) {
			lanesPointer.dragged = /** @type {Span} */ ([press, now].map(timeUnder).sort((a, b) => a - b));
			hideTooltip();
			paintLanes();
		},
		drop(done) {
			const { dragged } = lanesPointer;

			lanesPointer.dragged = null;
			if (done && dragged && dragged[0] < dragged[1])
				showTime(dragged);
			paintLanes();
		},
		click: (event) => setState({ picked: spanUnder(event) }),
	});
	lanesCanvas.addEventListener("dblclick", (event) => zoomToSpan(spanUnder(event)));
	lanesCanvas.addEventListener("wheel", wheelLanes, { passive: false });
	onKeys(byId("lanes"), {
		ArrowLeft: (event) => event.shiftKey ? panLanes(-0.25) : stepPicked(-1, 0),
		ArrowRight: (event) => event.shiftKey ? panLanes(0.25) : stepPicked(1, 0),
		ArrowUp: () => stepPicked(0, -1),
		ArrowDown: () => stepPicked(0, 1),
		"+": () => zoomLanes(0.5),
		"=": () => zoomLanes(0.5),
		"-": () => zoomLanes(2),
		l: () => byId("picked").querySelector("a")?.click(),
	});
	onKeys(lanesCanvas, { Enter: () => zoomToSpan(state.picked) });

	bindTextBox(lanesSearch, "filter", pickLongestMatch);
	byId("lanes-in").addEventListener("click", () => zoomLanes(0.5));
	byId("lanes-out").addEventListener("click", () => zoomLanes(2));
	byId("lanes-earlier").addEventListener("click", () => panLanes(-0.5));
	byId("lanes-later").addEventListener("click", () => panLanes(0.5));
	byId("lanes-reset").addEventListener("click", () => setState({ span: null }));
}

if (bands.length)
	startLanes();
