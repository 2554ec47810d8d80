/* The features' views, drawn from their descriptions alone, and the facts about the profile. */

const viewHead = el("div");
const viewTable = filteredTable("Filter rows");

/** @param {View} view */
function viewTab(view) {
	return `${view.feature ? "view" : "table"}:${view.name}`;
}

/** @param {string} text */
function capitalised(text) {
	return text.charAt(0).toUpperCase() + text.slice(1);
}

const ownNames = remembered(() => null, () => new Set(data.functions.name.filter((_, fn) => functionKind(fn) === "user")));

/**
 * A few frames, which open into the whole stack. They start at the program's own code: further in,
 * all waits or all allocations look alike.
 * @param {Site} site
 */
function siteCell({ stack, fn }) {
	const [first, ...callers] = stack.slice(Math.max(0, stack.findIndex((name) => ownNames().has(name))));
	const details = el("details", {}, el("summary", { class: "clipped code", tabindex: "-1" },
		first, el("span", { class: "muted" }, callers.slice(0, 3).map((name) => ` ‹ ${name}`).join(""))));

	details.addEventListener("click", () => details.append(
		el("ol", { class: "code" }, ...stack.map((name) => el("li", {}, name))),
		fn === null ? "" : stateLink({}, placeOfFunction(fn), "Callers, callees and source")), { once: true });
	return details;
}

/**
 * Under the current event if the function has weight in it, or else the first in which it has.
 * @param {number} fn
 * @returns {Partial<State>}
 */
function placeOfFunction(fn) {
	const event = currentFunctions().sum[fn] ? null : data.events.find((each) => weighFunctions(weigh(each, null)).sum[fn]);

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

/** @param {View} view */
function drawView(view) {
	const matches = matcherOf(state.filter);
	const rows = view.rows.filter((row) => !matches || row.some((cell) => matches(String(plainCell(cell) ?? ""))));
	const filled = [...view.columns.keys()].filter((i) => view.rows.some((row) => row[i] !== null && row[i] !== ""));
	const notes = [...view.notes];

	if (view.total > view.rows.length)
		notes.push(`These are the first ${formatNumber(view.rows.length)} of ${formatCount(view.total, "row")}; opreport --view=${view.name} has all.`);
	if (state.range)
		notes.push("This table covers the whole time, and not only the selected range.");
	fill(viewHead, el("h2", {}, capitalised(view.name)), el("p", { class: "muted" }, capitalised(view.description)),
		...notes.map((note) => el("p", { class: "note" }, note)));
	viewTable.show(dataTable(view.name, filled.map((i) => viewColumn(view, i)), rows,
		{ sort: state.sort, marked: view.rows[state.row ?? -1] }), formatCount(rows.length, "row"));
}

fill(byId("view"), viewHead, viewTable.element);
for (const view of data.views) {
	addPanel({
		id: viewTab(view), group: view.feature || "Tables", label: view.name, element: byId("view"), timed: false,
		draw: () => drawView(view),
	});
}

/** @type {TableColumn<ProfileEvent>[]} */
const eventColumns = /** @type {[string, boolean, (event: ProfileEvent) => Content][]} */ ([
	["Event", false, ({ name }) => stateLink({ tabindex: "-1" }, { ...goTo("flame"), event: name, zoom: [] }, name)],
	["Total", true, ({ weight, unit }) => formatValue(weight, unit)],
	["Samples", true, ({ samples, net }) => !net && formatNumber(samples)],
	["Lost", true, ({ lost }) => formatNumber(lost)],
	["Truncated", true, ({ truncated, weight }) => formatShare(truncated, weight)],
	["Description", false, ({ description }) => clipped(description)],
]).map(([label, numeric, cell]) => ({ key: label, label, numeric, cell, value: () => null }));

function drawAbout() {
	fill(byId("about"),
		el("h2", {}, "About this profile"),
		...data.notices.map((notice) => el("p", { class: "note" }, notice)),
		el("h3", {}, "Recording"), factList(data.about),
		...data.events.length ? [el("h3", {}, "Events"), dataTable("Events", eventColumns, data.events)] : []);
}

/** The last panel, and the only one that every page has. */
function addAboutPanel() {
	const label = data.notices.length ? `About (${formatCount(data.notices.length, "note")})` : "About";

	addPanel({ id: "about", group: "Session", label, element: byId("about"), timed: false, draw: drawAbout });
}

function summaryLine() {
	return data.comparison ? data.comparison.names.join(" → ") : data.about.map(([, value]) => value).join(" · ");
}
