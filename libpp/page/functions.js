/* The table of functions, and one function's callers, callees and source. */

const functionTable = filteredTable("Filter functions");
const functionDetail = el("div", { id: "function" });
const currentFunctions = remembered(currentWeights, () => weighFunctions(currentWeights()));
const oldFunctions = remembered(() => null, () => weighFunctions(currentOldWeights()));

/** @param {number} weight */
function formatWeight(weight) {
	return formatValue(weight, currentEvent()?.unit ?? "");
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {(fn: number) => number | null} value
 * @param {(value: number, fn: number) => Content} cell
 * @returns {TableColumn<number>}
 */
function weightColumn(label, hint, value, cell = formatWeight) {
	/** @param {number} fn */
	const draw = (fn) => {
		const weight = value(fn);

		return weight ? cell(weight, fn) : el("span", { class: "muted" }, "–");
	};

	return { key: label.toLowerCase(), label, hint, numeric: true, value, cell: draw };
}

/**
 * @param {number} whole
 * @returns {(weight: number) => Content}
 */
function shareOf(whole) {
	return (weight) => barCell(formatShare(weight, whole), weight / whole);
}

/** @type {TableColumn<number>[]} */
const nameColumns = [{
	key: "function", label: "Function", numeric: false, value: (fn) => functionName(fn).toLowerCase(),
	cell: (fn) => stateLink({ class: "clipped code", title: functionName(fn), tabindex: "-1" }, { fn },
		swatch(`--kind-${functionKind(fn)}`), functionName(fn)),
}, {
	key: "image", label: "Image", numeric: false, value: (fn) => baseName(functionImage(fn)),
	cell: (fn) => el("span", { class: "muted" }, clipped(baseName(functionImage(fn)), functionImage(fn))),
}];

/** @param {ProfileEvent} event */
function profileColumns(event) {
	const { self, sum, counts } = currentFunctions(), share = shareOf(currentWeights().total);
	const own = "In the function itself", all = "With all that it calls";

	return [
		weightColumn("Self %", own, (fn) => self[fn], share),
		weightColumn("Self", own, (fn) => self[fn]),
		...event.callers ? [weightColumn("Total %", all, (fn) => sum[fn], share), weightColumn("Total", all, (fn) => sum[fn])] : [],
		...event.net ? [] : [weightColumn("Samples", own, (fn) => counts[fn], formatNumber)],
		...event.mean ? [weightColumn("Mean", "For each sample", (fn) => counts[fn] ? self[fn] / counts[fn] : null)] : [],
	];
}

/** @param {ProfileEvent} event */
function comparisonColumns(event) {
	const before = oldFunctions(), after = currentFunctions();
	/** @param {number} fn */
	const mark = (fn) => functionMarks.get(fn) ?? 0;

	return [
		weightColumn("Old", "In the function itself", (fn) => before.self[fn]),
		weightColumn("New", "In the function itself", (fn) => after.self[fn]),
		weightColumn("Change", "Coloured if it is beyond noise", (fn) => after.self[fn] - before.self[fn], (change, fn) =>
			el("span", { class: !(mark(fn) & WEIGHT_DIFFERS) ? "muted" : change > 0 ? "worse" : "better" }, formatChange(change, event.unit))),
		{ key: "verdict", label: "Verdict", numeric: false, value: (/** @type {number} */ fn) => -mark(fn),
			cell: (/** @type {number} */ fn) => VERDICTS[mark(fn)] },
		weightColumn("Total change", "With all that it calls", (fn) => after.sum[fn] - before.sum[fn],
			(change) => formatChange(change, event.unit)),
	];
}

/** Those with any weight. The heaviest come first, or else the largest changes beyond noise. */
const listedFunctions = remembered(currentWeights, () => {
	const { self, sum } = currentFunctions(), before = data.comparison && oldFunctions();
	const listed = [...sum.keys()].filter((fn) => (sum[fn] || before?.sum[fn]) && functionKind(fn) !== "program");
	/** @param {number} fn */
	const differs = (fn) => (functionMarks.get(fn) ?? 0) & WEIGHT_DIFFERS;

	return listed.sort(before ?
		(a, b) => differs(b) - differs(a) || Math.abs(self[b] - before.self[b]) - Math.abs(self[a] - before.self[a]) :
		(a, b) => self[b] - self[a] || sum[b] - sum[a]);
});

/** @param {ProfileEvent} event */
function drawFunctionTable(event) {
	const matches = matcherOf(state.filter);
	const rows = listedFunctions().filter((fn) => !matches || matches(functionName(fn)) || matches(baseName(functionImage(fn))));
	const columns = [...data.comparison ? comparisonColumns(event) : profileColumns(event), ...nameColumns];

	functionTable.show(dataTable("Functions", columns, rows, { sort: state.sort || (data.comparison ? "" : "-self %") }),
		formatCount(rows.length, "function"));
}

/**
 * @param {number} fn
 * @param {"callers" | "callees"} which
 */
function callsSection(fn, which) {
	const title = which === "callers" ? "Called by" : "Calls";
	const after = weighCalls(currentWeights(), fn, which);
	const before = data.comparison && weighCalls(currentOldWeights(), fn, which);
	/** @param {number} other */
	const weight = (other) => after.get(other) ?? 0;
	const rows = [...new Set([...after.keys(), ...before?.keys() ?? []])].sort((a, b) => weight(b) - weight(a));
	const columns = [
		before ? weightColumn("Old", "", (other) => before.get(other) ?? 0) :
			weightColumn("Share", "Of this function's total", weight, shareOf(currentFunctions().sum[fn])),
		weightColumn(before ? "New" : "Total", "", weight),
		nameColumns[0],
	];

	return el("div", { id: which }, el("h3", {}, title),
		rows.length ? dataTable(title, columns, rows) : el("p", { class: "muted" }, "Nothing that was sampled."));
}

/**
 * @param {Source} source
 * @param {number[]} weights
 */
function sourceListing(source, weights) {
	const total = weights.reduce((a, b) => a + b, 0), hottest = weights.reduce((a, b) => Math.max(a, b), 0);
	const lines = source.line.map((line, i) => el("tr", {
		class: [i && line > source.line[i - 1] + 1 ? "after-gap" : "", weights[i] === hottest ? "marked" : ""].join(" "),
	},
		el("td", { class: "number" }, weights[i] > 0 && shareOf(total)(weights[i])),
		el("td", { class: "number" }, weights[i] > 0 && formatWeight(weights[i])),
		el("td", { class: "number muted" }, String(line)),
		el("td", { class: "code" }, source.text[i])));

	return el("div", {},
		el("h3", {}, "Source ", clipped(baseName(source.file), source.file)),
		source.problem !== null && el("p", { class: "note" }, `This may not be what was built: ${source.problem}.`),
		state.range && el("p", { class: "note" }, "Lines cover the whole time."),
		el("div", { class: "table source", tabindex: "0", role: "group", "aria-label": `Source of ${source.file}` },
			el("table", {}, el("tbody", {}, ...lines))));
}

/**
 * @param {number} fn
 * @param {ProfileEvent} event
 */
function sourceSections(fn, event) {
	const listings = data.sources.filter((source) => source.fn === fn).flatMap((source) => source.weights
		.filter((each) => data.events[each.event] === event).map((each) => sourceListing(source, each.weight)));

	return listings.length ? listings : [el("h3", {}, "Source"), el("p", { class: "muted" }, currentFunctions().self[fn] ?
		"The page has none for this function; opannotate --source says why, or shows it." :
		"Nothing was counted in this function's own lines.")];
}

/**
 * @param {number} fn
 * @param {ProfileEvent} event
 */
function drawFunctionDetail(fn, event) {
	const after = currentFunctions(), before = data.comparison && oldFunctions();
	/** @param {"self" | "sum"} which */
	const amount = (which) => before ? `${formatWeight(before[which][fn])} → ${formatWeight(after[which][fn])}` :
		`${formatWeight(after[which][fn])} (${formatShare(after[which][fn], currentWeights().total)})`;

	fill(functionDetail,
		el("div", { class: "toolbar" },
			stateLink({}, { fn: null }, "‹ All functions"),
			el("span", { class: "muted" }, "·"),
			stateLink({}, { ...goTo("flame"), search: data.functions.name[fn], zoom: [] }, "Find in the flame graph")),
		el("h2", { class: "code" }, functionName(fn)),
		el("p", { class: "muted" }, "Self ", el("b", {}, amount("self")), " · Total ", el("b", {}, amount("sum")), " · ",
			clipped(baseName(functionImage(fn)), functionImage(fn))),
		el("div", { class: "pair" }, callsSection(fn, "callers"), callsSection(fn, "callees")),
		...sourceSections(fn, event));
}

function drawFunctions() {
	const event = /** @type {ProfileEvent} */ (currentEvent());

	functionTable.element.hidden = state.fn !== null;
	functionDetail.hidden = state.fn === null;
	if (state.fn === null)
		drawFunctionTable(event);
	else
		drawFunctionDetail(state.fn, event);
}

if (data.events.length) {
	fill(byId("functions"), functionTable.element, functionDetail);
	addPanel({ id: "functions", group: "Profile", label: "Functions", element: byId("functions"), timed: true, draw: drawFunctions });
}
