/* The features' views, drawn from their descriptions alone, and the facts about the profile. */

const viewHead = el("div");
const viewTable = filteredTable("Filter rows");

/** @param {View} view */
function viewTab(view) {
	return `view:${view.name}`;
}

/** @param {View} view */
function viewLabel(view) {
	return view.name.replace(/^table:/, "");
}

/** @param {string} text */
function capitalised(text) {
	return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A site has only names for its callers. Where two functions share one, this has either. */
const functionsByName = remembered(() => null, () => new Map(data.functions.name.flatMap((name, fn) =>
	functionKind(fn) === "program" ? [] : [[name, fn]])));

/**
 * A few frames, which open into the whole stack. They start at the program's own code, or at least
 * outside the kernel: further in, all waits or all allocations look alike. Code without a name starts
 * at what it called.
 * @param {Site} site
 */
function siteCell({ stack, fn }) {
	const ids = stack.map((name, i) => (i ? null : fn) ?? functionsByName().get(name));
	const kinds = ids.map((id) => id === undefined ? "unknown" : functionKind(id));
	const own = kinds.slice(0, -1).indexOf("user");
	const isStripped = own > 0 && /\+0x[0-9a-f]+$/.test(stack[own]);
	const start = [isStripped ? own - 1 : own, kinds.indexOf("library"), 0].find((i) => i >= 0);
	const [first, ...callers] = stack.slice(start);
	const details = el("details", {}, el("summary", { class: "clipped code", tabindex: "-1" },
		first, el("span", { class: "muted" }, callers.slice(0, 3).map((name) => ` ‹ ${name}`).join(""))));
	/** @type {(id: number | undefined, i: number) => HTMLElement} */
	const frame = (id, i) => el("li", {}, swatch(`--kind-${kinds[i]}`),
		id === undefined ? stack[i] : stateLink({}, placeOfFunction(id), stack[i]));

	details.addEventListener("click", () => details.append(el("ol", { class: "code" }, ...ids.map(frame))), { once: true });
	return details;
}

/** For each function, the first event in which it has weight, counted from 1. */
const firstEvents = remembered(() => null, () => {
	const first = new Int32Array(data.functions.name.length);

	data.events.forEach((event, index) => weigh(event, null).sum.forEach((weight, frame) => {
		first[frameFn[frame]] ||= weight ? index + 1 : 0;
	}));
	return first;
});

/**
 * Under the current event if the function has weight in it, or else the first in which it has.
 * @param {number} fn
 * @returns {Partial<State>}
 */
function placeOfFunction(fn) {
	const event = currentFunctions().sum[fn] ? null : data.events[firstEvents()[fn] - 1];

	return { ...goTo("functions"), fn, ...event && { ...withEvent(event.name), range: null } };
}

/** @param {Cell} cell */
function plainCell(cell) {
	return cell && typeof cell === "object" ? cell.stack.join(" ") : cell;
}

/**
 * @param {View} view
 * @param {number} index
 * @returns {TableColumn<Cell[]>}
 */
function viewColumn(view, index) {
	const { name, type, unit } = view.columns[index];
	/** @param {Cell} cell */
	const draw = (cell) => {
		if (cell === null)
			return el("span", { class: "muted" }, "–");
		if (typeof cell === "string")
			return clipped(unit === "path" ? baseName(cell) : cell, cell);
		if (typeof cell === "object")
			return siteCell(cell);
		if (unit === "%")
			return barCell(formatPercent(cell), cell / 100);
		// Without a unit it may be an id, whose digits are not grouped.
		return !unit && Number.isInteger(cell) ? String(cell) : formatValue(cell, unit);
	};

	return {
		key: name,
		label: capitalised(name.replace(/_ns$/, "").replaceAll("_", " ")),
		numeric: type === "number",
		value: (row) => plainCell(row[index]),
		cell: (row) => draw(row[index]),
	};
}

/**
 * Those that are not empty. What a row is about comes first, where it cannot scroll out of sight.
 * @param {View} view
 */
function shownColumns({ columns, rows, subject }) {
	const filled = [...columns.keys()].filter((i) => rows.some((row) => row[i] !== null && row[i] !== ""));
	const first = subject ?? filled.find((i) => columns[i].name === "name") ?? filled.find((i) => columns[i].type === "site");

	return filled.sort((a, b) => Number(b === first) - Number(a === first));
}

/** @param {View} view */
function drawView(view) {
	const matches = matcherOf(state.filter);
	const rows = view.rows.filter((row) => !matches || row.some((cell) => matches(String(plainCell(cell) ?? ""))));
	const notes = [...view.notes];

	if (view.total > view.rows.length)
		notes.push(`These are the first ${formatNumber(view.rows.length)} of ${formatCount(view.total, "row")}; ` +
			`opreport --view=${view.name} has all.`);
	if (state.range)
		notes.push("This table covers the whole time, and not only the selected range.");
	fill(viewHead, el("h2", {}, viewLabel(view)), el("p", { class: "muted" }, capitalised(view.description)),
		...notes.map((note) => el("p", { class: "note" }, note)));
	viewTable.show(dataTable(view.name, shownColumns(view).map((i) => viewColumn(view, i)), rows,
		{ sort: state.sort, marked: view.rows[state.row ?? -1] }), formatCount(rows.length, "row"));
}

fill(byId("view"), viewHead, viewTable.element);
for (const view of data.views) {
	addPanel({
		id: viewTab(view), group: view.feature || "Tables", label: viewLabel(view), element: byId("view"), timed: false,
		draw: () => drawView(view),
	});
}

/** @type {TableColumn<ProfileEvent>[]} */
const eventColumns = /** @type {[string, boolean, (event: ProfileEvent) => Content][]} */ ([
	["Event", false, ({ name }) => stateLink({ tabindex: "-1" }, { ...goTo("flame"), event: name, zoom: [] }, name)],
	["Total", true, ({ weight, unit }) => formatValue(weight, unit)],
	["Samples", true, ({ samples, net }) => !net && formatNumber(samples)],
	["Lost", true, ({ lost, lost_of_any: more }) => formatNumber(lost) + (more ? ` to ${formatNumber(lost + more)}` : "")],
	["Truncated", true, ({ truncated, weight }) => formatShare(truncated, weight)],
	["Description", false, ({ description }) => clipped(description)],
]).map(([label, numeric, cell]) => ({ key: label, label, numeric, cell, value: () => null }));

/** @param {string} notice */
function noticeNote(notice) {
	const [head, ...parts] = notice.split("\t");

	return el("div", { class: "note" }, head, ...parts.length ? [el("ul", {}, ...parts.map((part) => el("li", {}, part)))] : []);
}

function drawAbout() {
	fill(byId("about"),
		el("h2", {}, "About this profile"),
		...data.notices.map(noticeNote),
		el("h3", {}, "Recording"), factList(data.about),
		...data.events.length ? [el("h3", {}, "Events"), dataTable("Events", eventColumns, data.events)] : []);
}

/** The last panel, and the only one that every page has. */
function addAboutPanel() {
	const label = data.notices.length ? `About (${formatCount(data.notices.length, "note")})` : "About";

	addPanel({ id: "about", group: "Session", label, element: byId("about"), timed: false, draw: drawAbout });
}

function summaryLine() {
	return data.comparison ? data.comparison.names.join(" → ") :
		data.about.filter(([label]) => !["Kernel", "Written by"].includes(label)).map(([, value]) => value).join(" · ");
}
