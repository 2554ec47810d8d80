/* Sums over the forest of frames. Each is a pass or two over flat arrays, as parents come first. */

const frameCount = data.frames.fn.length;
const frameFn = new Int32Array(data.frames.fn);
/** -1 for a root. */
const frameParent = new Int32Array(data.frames.up).map((up, frame) => up ? frame - up : -1);

/* The children of a frame are a linked list. The extra entry holds the roots. */
const firstChild = new Int32Array(frameCount + 1).fill(-1);
const nextSibling = new Int32Array(frameCount);

function linkFrames() {
	for (let frame = frameCount - 1; frame >= 0; frame--) {
		const parent = frameParent[frame] < 0 ? frameCount : frameParent[frame];

		nextSibling[frame] = firstChild[parent];
		firstChild[parent] = frame;
	}
}
linkFrames();

const inlinedFunctions = new Set(data.functions.inlined);

/** @param {number} fn */
function functionName(fn) {
	return data.functions.name[fn] + (inlinedFunctions.has(fn) ? " (inlined)" : "");
}

/** @param {number} fn */
function functionKind(fn) {
	return data.functions.kinds[data.functions.kind[fn]];
}

/** @param {number} fn */
function functionImage(fn) {
	return data.images[data.functions.image[fn]] ?? "";
}

/** @param {string} path */
function baseName(path) {
	return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * An event within a range of time.
 * @typedef {object} Weights
 * @property {Float64Array} self By frame.
 * @property {Float64Array} sum By frame, with its callees.
 * @property {Float64Array} counts The samples behind self.
 * @property {number} total
 * @property {number} samples
 */

/**
 * The buckets that a range touches, from the first up to the last.
 * @param {Time} time
 * @param {[number, number]} range
 */
function bucketsTouched(time, [from, to]) {
	return [time.end.filter((end) => end <= from).length, time.start.filter((start) => start < to).length];
}

/**
 * @param {ProfileEvent | undefined} event
 * @param {[number, number] | null} range
 * @returns {Weights}
 */
function weigh(event, range) {
	const self = new Float64Array(frameCount), counts = new Float64Array(frameCount);
	let total = 0, samples = 0;
	/** @type {(frame: number, from: Stacks | Slices, index: number) => void} */
	const add = (frame, from, index) => {
		self[frame] += from.weight[index];
		counts[frame] += from.samples[index];
		total += from.weight[index];
		samples += from.samples[index];
	};

	if (event?.slices && range && data.time) {
		const { slices, stacks } = event, [first, last] = bucketsTouched(data.time, range);

		for (let i = slices.first[first]; i < slices.first[last]; i++)
			add(stacks.frame[slices.stack[i]], slices, i);
	} else {
		event?.stacks.frame.forEach((frame, i) => add(frame, event.stacks, i));
	}

	const sum = self.slice();
	for (let frame = frameCount - 1; frame >= 0; frame--) {
		if (frameParent[frame] >= 0)
			sum[frameParent[frame]] += sum[frame];
	}
	return { self, sum, counts, total, samples };
}

/**
 * Remembers a result for as long as its key stays the same.
 * @template T
 * @param {() => unknown} key
 * @param {() => T} compute
 */
function remembered(key, compute) {
	/** @type {{key: unknown, value: T} | undefined} */
	let last;

	return () => {
		if (!last || last.key !== key())
			last = { key: key(), value: compute() };
		return last.value;
	};
}

const currentWeights = remembered(() => `${state.range} ${state.event}`, () => weigh(currentEvent(), state.range));

/** A comparison's old side, scaled to stand against the new. */
const currentOldWeights = remembered(() => null, () => {
	const weights = weigh(data.comparison?.old, null), scale = data.comparison?.scale ?? 1;

	return {
		...weights,
		self: weights.self.map((weight) => weight * scale),
		sum: weights.sum.map((weight) => weight * scale),
		total: weights.total * scale,
	};
});

/** @param {Marks | undefined} marks */
function markMap(marks) {
	return new Map(marks?.id.map((id, i) => [id, marks.mark[i]]));
}

const frameMarks = markMap(data.comparison?.frames), functionMarks = markMap(data.comparison?.functions);
const WEIGHT_DIFFERS = 2;
const VERDICTS = ["within noise", "only its share changed", "beyond noise", "beyond noise"];

/** Flags the frames whose function is not among their callers, so that recursion counts once. */
const outermostFrames = remembered(() => null, () => {
	const outermost = new Uint8Array(frameCount), open = new Int32Array(data.functions.name.length);

	for (let frame = firstChild[frameCount]; frame >= 0;) {
		outermost[frame] = Number(open[frameFn[frame]]++ === 0);
		let next = firstChild[frame];
		for (; next < 0 && frame >= 0; frame = frameParent[frame]) {
			open[frameFn[frame]]--;
			next = nextSibling[frame];
		}
		frame = next;
	}
	return outermost;
});

/** @param {Weights} weights */
function weighFunctions(weights) {
	const [self, sum, counts] = [0, 1, 2].map(() => new Float64Array(data.functions.name.length));
	const outermost = outermostFrames();

	for (let frame = 0; frame < frameCount; frame++) {
		const fn = frameFn[frame];

		self[fn] += weights.self[frame];
		counts[fn] += weights.counts[frame];
		if (outermost[frame])
			sum[fn] += weights.sum[frame];
	}
	return { self, sum, counts };
}

/**
 * The weight of a function's calls, by the function at their other end. A stack counts once for each.
 * @param {Weights} weights
 * @param {number} fn
 * @param {"callers" | "callees"} which
 */
function weighCalls(weights, fn, which) {
	/** @type {Map<number, number>} */
	const sums = new Map();
	const other = new Int32Array(frameCount), nearest = new Int32Array(frameCount).fill(-1);

	for (let frame = 0; frame < frameCount; frame++) {
		const parent = frameParent[frame];

		if (parent < 0 || !weights.sum[frame])
			continue;
		nearest[frame] = nearest[parent];
		if (frameFn[which === "callers" ? frame : parent] !== fn)
			continue;
		other[frame] = frameFn[which === "callers" ? parent : frame];
		let outer = nearest[parent];
		while (outer >= 0 && other[outer] !== other[frame])
			outer = nearest[frameParent[outer]];
		if (outer < 0)
			sums.set(other[frame], (sums.get(other[frame]) ?? 0) + weights.sum[frame]);
		nearest[frame] = frame;
	}
	return sums;
}

/**
 * The weight of the stacks that pass through any of the flagged functions.
 * @param {Weights} weights
 * @param {Uint8Array} flagged
 */
function weighMatches(weights, flagged) {
	const within = new Uint8Array(frameCount);
	let total = 0;

	for (let frame = 0; frame < frameCount; frame++) {
		within[frame] = flagged[frameFn[frame]] || (frameParent[frame] < 0 ? 0 : within[frameParent[frame]]);
		if (within[frame])
			total += weights.self[frame];
	}
	return total;
}
