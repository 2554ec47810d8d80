/*
 * What the page shows is a function of its data and of one state, which the URL's fragment holds.
 * Parts change it with setState() and follow it with onState(); none calls another to redraw.
 */

/** @type {PageData} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/**
 * @typedef {object} State
 * @property {string} tab The id of a panel.
 * @property {string} event The name of an event.
 * @property {[number, number] | null} range The selected time.
 * @property {[number, number] | null} span The time that the lanes show, if it is not the range.
 * @property {number | null} picked The span of the lanes whose facts and links are shown.
 * @property {number[]} zoom The functions on the way to the flame graph's widest frame.
 * @property {boolean} invert
 * @property {boolean} old A comparison's flame graph has the old side's widths.
 * @property {string} search In the flame graph.
 * @property {number | null} fn The function whose callers, callees and source are shown.
 * @property {string} filter Of the panel's table or lanes.
 * @property {string} sort One of its columns, after "+" for rising order or "-" for falling.
 * @property {number | null} row Its row to point out.
 * @property {string} theme "light", "dark", or "" for the system's.
 */

/**
 * @param {string} text
 * @param {number} limit
 */
function readIndex(text, limit) {
	return /^\d+$/.test(text) && Number(text) < limit ? Number(text) : null;
}

/**
 * @param {string} text
 * @returns {[number, number] | null}
 */
function readRange(text) {
	const [from, to, ...rest] = text.split("_").map(Number);

	return Number.isFinite(from) && Number.isFinite(to) && from < to && !rest.length ? [from, to] : null;
}

/**
 * Each makes sense of any text, and gives its default for "".
 * @type {{[Key in keyof State]: (text: string) => State[Key]}}
 */
const stateReaders = {
	tab: (text) => text,
	event: (text) => data.events.some((event) => event.name === text) ? text : "",
	range: (text) => data.comparison ? null : readRange(text),
	span: readRange,
	picked: (text) => readIndex(text, data.lanes?.spans.start.length ?? 0),
	zoom: (text) => /^\d+(_\d+)*$/.test(text) ? text.split("_").map(Number) : [],
	invert: (text) => text === "1",
	old: (text) => text === "1" && data.comparison !== null,
	search: (text) => text,
	fn: (text) => readIndex(text, data.functions.name.length),
	filter: (text) => text,
	sort: (text) => text,
	row: (text) => readIndex(text, Number.MAX_SAFE_INTEGER),
	theme: (text) => text === "light" || text === "dark" ? text : "",
};
const stateKeys = /** @type {(keyof State)[]} */ (Object.keys(stateReaders));

/** @param {State[keyof State]} value */
function stateText(value) {
	if (typeof value === "boolean")
		return value ? "1" : "";
	return Array.isArray(value) ? value.join("_") : String(value ?? "");
}

/** @param {string} fragment */
function parseState(fragment) {
	const given = new URLSearchParams(fragment.slice(1));
	const entries = stateKeys.map((key) => [key, stateReaders[key](given.get(key) ?? "")]);

	return /** @type {State} */ (Object.fromEntries(entries));
}

/** @type {Readonly<State>} */
let state = parseState(location.hash);

/** @typedef {(changed: Set<keyof State>) => void} StateListener */
/** @type {StateListener[]} */
const stateListeners = [];

/**
 * The listener is first called when the page starts, with every key.
 * @param {StateListener} listener
 */
function onState(listener) {
	stateListeners.push(listener);
}

/** @param {(keyof State)[]} changed */
function announceState(changed) {
	for (const listener of stateListeners)
		listener(new Set(changed));
}

/** @param {string} fragment */
function adoptFragment(fragment) {
	const before = state;

	state = parseState(fragment);
	const changed = stateKeys.filter((key) => stateText(state[key]) !== stateText(before[key]));
	if (changed.length)
		announceState(changed);
}

/** @param {Partial<State>} changes */
function fragmentWith(changes) {
	const next = { ...state, ...changes };
	const pairs = stateKeys.map((key) => [key, stateText(next[key])]);

	return `#${new URLSearchParams(pairs.filter(([, text]) => text))}`;
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} replace Make no step for the back button, as while typing.
 */
function setState(changes, replace = false) {
	const fragment = fragmentWith(changes);

	if (fragment === fragmentWith({}))
		return;
	try {
		history[replace ? "replaceState" : "pushState"](null, "", fragment);
	} catch {
		// Sandboxed frames refuse, and Safari limits the rate. The page works without history.
	}
	adoptFragment(fragment);
}

/** @returns {ProfileEvent | undefined} */
function currentEvent() {
	return data.events.find((event) => event.name === state.event) ?? data.events[0];
}

// A chosen theme is no step to undo.
addEventListener("popstate", () => {
	const { theme } = state;

	adoptFragment(location.hash);
	if (theme)
		setState({ theme }, true);
});
