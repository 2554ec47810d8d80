/* What the load strip and the lanes share: times as text, and a ruler. */

const RULER_HEIGHT = 20;

/** @typedef {[number, number]} Span From one time to a later one. */

/**
 * With enough digits to tell it from a time that is a step away.
 * @param {number} time
 * @param {number} step
 * @param {number} largest Of the times that stand beside it, which chooses their unit.
 */
function formatTime(time, step, largest = time) {
	const power = clamp(Math.floor(Math.log10(Math.abs(largest) || 1) / 3), 0, 3), unit = 1000 ** power;
	const digits = clamp(Math.ceil(Math.log10(unit / step) - 1e-9), 0, 3 * power);

	return `${(time / unit).toFixed(digits)} ${TIME_UNITS[power]}`;
}

/** @param {number[]} span */
function formatSpan([from, to]) {
	return [from, to].map((time) => formatTime(time, (to - from) / 100, to)).join(" to ");
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
	return Math.max(low, Math.min(value, high));
}

/**
 * The first index from low up to high whose value is above a limit, or else high.
 * @param {ArrayLike<number>} rising
 * @param {number} limit
 */
function firstAbove(rising, limit, low = 0, high = rising.length) {
	while (low < high) {
		const middle = (low + high) >>> 1;

		if (rising[middle] > limit)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/**
 * Round times, far enough apart for their labels.
 * @param {Span} span
 * @param {number} width
 */
function rulerMarks([from, to], width) {
	const room = Math.max(90, 9 * formatTime(to, (to - from) / 10).length);
	const least = Math.max(1, (to - from) * room / width), decade = 10 ** Math.floor(Math.log10(least));
	const step = decade * ([1, 2, 5].find((times) => times * decade >= least) ?? 10), first = Math.ceil(from / step);

	return Array.from({ length: clamp(Math.floor(to / step) - first + 1, 0, width) }, (_, i) => ({
		x: Math.round(((first + i) * step - from) / (to - from) * width),
		label: formatTime((first + i) * step, step, to),
	}));
}

/**
 * Draws at the context's origin.
 * @param {CanvasRenderingContext2D} context
 * @param {Span} span
 * @param {number} width
 */
function paintRuler(context, span, width) {
	context.font = `11px ${themeColour("--sans")}`;
	context.textBaseline = "middle";
	context.fillStyle = themeColour("--muted");
	for (const { x, label } of rulerMarks(span, width)) {
		context.fillRect(x, 4, 1, RULER_HEIGHT - 8);
		if (x + 4 + context.measureText(label).width <= width)
			context.fillText(label, x + 4, RULER_HEIGHT / 2 + 1);
	}
}
