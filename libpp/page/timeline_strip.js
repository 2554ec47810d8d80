/*
 * The load strip: the current event's rate in each stored window. Counts are stored by window, so a
 * selection is made of whole ones, and what is shaded is exactly what is counted.
 */

const STRIP_HEIGHT = 44;
const stripCanvas = /** @type {HTMLCanvasElement} */ (byId("strip-canvas"));
const stripTime = data.time ?? { origin: 0, start: [], end: [], summarised: false };
const lastBucket = stripTime.start.length - 1;
/** @type {Span} */
const stripSpan = [stripTime.start[0], stripTime.end[lastBucket]];

const strip = {
	/** The buckets at which a selection began and ended, in either order. */
	anchor: -1,
	head: -1,
	dragging: false,
	hovered: -1,
};

/**
 * @param {number} one
 * @param {number} other
 * @returns {Span}
 */
function spanOfBuckets(one, other) {
	return [stripTime.start[Math.min(one, other)], stripTime.end[Math.max(one, other)]];
}

/**
 * For each second.
 * @param {number[]} load
 * @param {number} bucket
 */
function bucketRate(load, bucket) {
	return 1e9 * load[bucket] / Math.max(1, stripTime.end[bucket] - stripTime.start[bucket]);
}

/** @param {number} rate */
function formatRate(rate) {
	return `${formatValue(rate, currentEvent()?.unit ?? "")} per second`;
}

/** @param {number[]} load */
function peakRate(load) {
	// A recording ends with a sliver of a window, in which one sample makes for any rate.
	const sliver = (stripTime.end[0] - stripTime.start[0]) / 5;
	const rates = load.map((_, i) => bucketRate(load, i));
	const sound = rates.filter((_, i) => i < lastBucket || stripTime.end[i] - stripTime.start[i] >= sliver);

	return Math.max(0, ...sound) || Math.max(...rates);
}

function paintStrip() {
	const width = stripCanvas.clientWidth, load = currentEvent()?.load ?? [], peak = peakRate(load);

	if (!width)
		return;
	const context = prepareCanvas(stripCanvas, width, STRIP_HEIGHT + RULER_HEIGHT);
	/** @param {number} time */
	const xOf = (time) => Math.round(clamp((time - stripSpan[0]) / (stripSpan[1] - stripSpan[0]), 0, 1) * width);
	const range = strip.dragging ? spanOfBuckets(strip.anchor, strip.head) : state.range;
	const [first, last] = range ? bucketsTouched(stripTime, range) : [0, load.length];

	context.fillStyle = themeColour("--page");
	context.fillRect(0, 0, width, STRIP_HEIGHT);
	if (range) {
		context.fillStyle = themeColour("--accent-soft");
		context.fillRect(xOf(range[0]), 0, xOf(range[1]) - xOf(range[0]), STRIP_HEIGHT);
	}
	context.fillStyle = themeColour("--load");
	load.forEach((weight, i) => {
		const x = Math.min(xOf(stripTime.start[i]), width - 1), room = xOf(stripTime.end[i]) - x;
		const height = weight && Math.ceil(Math.min(1, bucketRate(load, i) / peak) * (STRIP_HEIGHT - 4));

		context.globalAlpha = (i >= first && i < last ? 1 : 0.35) * (i === strip.hovered ? 0.75 : 1);
		context.fillRect(x, STRIP_HEIGHT - height, room > 4 ? room - 1 : Math.max(1, room), height);
	});
	context.globalAlpha = 1;
	context.fillStyle = themeColour("--accent");
	for (const edge of range ?? [])
		context.fillRect(clamp(xOf(edge) - 1, 0, width - 2), 0, 2, STRIP_HEIGHT);
	if (state.span && state.tab === "timeline")
		context.fillRect(Math.min(xOf(state.span[0]), width - 3), STRIP_HEIGHT, Math.max(3, xOf(state.span[1]) - xOf(state.span[0])), 3);
	context.translate(0, STRIP_HEIGHT);
	paintRuler(context, stripSpan, width);
}

function drawStrip() {
	const load = currentEvent()?.load;

	fill(byId("strip-note"), ...!load ? [el("span", {}, "This event is a level, which is not kept over time.")] : [
		el("span", {}, lastBucket ? "Load over time. Drag to select a range." : "The whole time is one stored window."),
		stripTime.summarised && el("span", { class: "warning", title: "Windows were joined to keep the page small" }, "summarised"),
		el("span", { class: "peak" }, `Peak ${formatRate(peakRate(load))}`),
	]);
	paintStrip();
}

/**
 * The nearest, for there may be gaps.
 * @param {PointerEvent} event
 */
function bucketUnder(event) {
	const { left, width } = stripCanvas.getBoundingClientRect();
	const time = stripSpan[0] + (event.clientX - left) / width * (stripSpan[1] - stripSpan[0]);
	const next = Math.min(firstAbove(stripTime.end, time), lastBucket);

	return next && time - stripTime.end[next - 1] < stripTime.start[next] - time ? next - 1 : next;
}

/** @param {PointerEvent | null} pointer */
function hoverBucket(pointer) {
	const event = currentEvent(), bucket = pointer ? bucketUnder(pointer) : -1;

	if (pointer && event?.load) {
		showTooltip(pointer.clientX, pointer.clientY, formatSpan(spanOfBuckets(bucket, bucket)), [
			["Total", `${formatValue(event.load[bucket], event.unit)} (${formatShare(event.load[bucket], event.weight)})`],
			["Rate", formatRate(bucketRate(event.load, bucket))],
			["From", new Date(stripTime.origin + stripTime.start[bucket] / 1e6).toLocaleString()],
		]);
	} else {
		hideTooltip();
	}
	if (bucket !== strip.hovered) {
		strip.hovered = bucket;
		paintStrip();
	}
}

/**
 * @param {number} anchor
 * @param {number} head
 * @param {boolean} replace As for setState().
 */
function selectBuckets(anchor, head, replace = false) {
	const range = spanOfBuckets(anchor, head);

	Object.assign(strip, { anchor, head });
	setState({ range, span: null }, replace);
	speak(formatSpan(range));
}

/**
 * Moves the selection's loose end. With Shift the other stays where it is.
 * @param {KeyboardEvent} event
 * @param {number} step
 */
function stepSelection(event, step) {
	const { range } = state;

	// A link or the Back button may have made it.
	if (range && String(range) !== String(spanOfBuckets(strip.anchor, strip.head))) {
		const [first, last] = bucketsTouched(stripTime, range);

		Object.assign(strip, { anchor: Math.min(first, lastBucket), head: Math.max(0, last - 1) });
	}
	const head = clamp((range ? strip.head : step > 0 ? -1 : lastBucket + 1) + step, 0, lastBucket);
	selectBuckets(range && event.shiftKey ? strip.anchor : head, head, range !== null);
}

function startStrip() {
	const page = Math.ceil(stripTime.start.length / 10), clear = () => setState({ range: null, span: null });

	byId("strip").hidden = false;
	onState((changed) => /** @type {const} */ (["event", "range", "span", "tab"]).some((key) => changed.has(key)) && drawStrip());
	onRepaint(paintStrip);
	onPointer(stripCanvas, {
		hover: hoverBucket,
		drag(press, now) {
			Object.assign(strip, { anchor: bucketUnder(press), head: bucketUnder(now), dragging: true, hovered: -1 });
			hideTooltip();
			paintStrip();
		},
		drop(done) {
			strip.dragging = false;
			if (done)
				selectBuckets(strip.anchor, strip.head);
			paintStrip();
		},
		click(event) {
			const bucket = bucketUnder(event);

			if (String(state.range) === String(spanOfBuckets(bucket, bucket)))
				clear();
			else
				selectBuckets(bucket, bucket);
		},
	});
	onKeys(stripCanvas, {
		ArrowLeft: (event) => stepSelection(event, -1),
		ArrowRight: (event) => stepSelection(event, 1),
		PageUp: (event) => stepSelection(event, -page),
		PageDown: (event) => stepSelection(event, page),
		Home: (event) => stepSelection(event, -Infinity),
		End: (event) => stepSelection(event, Infinity),
		Escape: clear,
	});
}

if (data.events.length && stripSpan[0] < stripSpan[1])
	startStrip();
