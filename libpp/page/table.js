/* Tables that sort and filter. Only the first rows are made into elements, and more on request. */

const ROWS_AT_ONCE = 100;

/**
 * @template Row
 * @typedef {object} TableColumn
 * @property {string} key For State.sort.
 * @property {string} label
 * @property {string} [hint]
 * @property {boolean} numeric
 * @property {(row: Row) => number | string | null} value What it sorts by.
 * @property {(row: Row) => Content} cell
 */

/**
 * Tests names for a text, in any letter case. "|" parts alternatives. Null if there is no text.
 * @param {string} text
 * @returns {((name: string) => boolean) | null}
 */
function matcherOf(text) {
	const parts = text.toLowerCase().split("|").map((part) => part.trim()).filter(Boolean);

	return parts.length ? (name) => parts.some((part) => name.toLowerCase().includes(part)) : null;
}

/**
 * Keeps a key of the state equal to what is typed. Enter leaves the box; Esc also clears it.
 * @param {HTMLInputElement} box
 * @param {"search" | "filter"} key
 * @param {() => void} leave
 */
function bindTextBox(box, key, leave) {
	box.addEventListener("input", () => setState({ [key]: box.value }, state[key] !== ""));
	box.addEventListener("keydown", (event) => {
		if (event.isComposing || !["Enter", "Escape", "ArrowDown"].includes(event.key))
			return;
		event.preventDefault();
		if (event.key === "Escape")
			setState({ [key]: "" }, true);
		box.blur();
		leave();
	});
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {TableColumn<Row>} column
 * @param {boolean} rising Empty cells come last either way.
 */
function sortRows(rows, column, rising) {
	const sign = rising ? 1 : -1;

	return rows.map((row) => ({ row, value: column.value(row) })).sort(({ value: a }, { value: b }) =>
		a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign).map(({ row }) => row);
}

/** @param {KeyboardEvent} event */
function moveBetweenRows(event) {
	const row = /** @type {Element} */ (event.target).closest("tbody tr");

	if (!row || event.altKey)
		return;
	const next = event.key === "ArrowDown" ? row.nextElementSibling : event.key === "ArrowUp" && row.previousElementSibling;
	if (next instanceof HTMLElement) {
		event.preventDefault();
		next.focus();
	} else if (event.key === "Enter" && event.target === row) {
		/** @type {HTMLElement | null} */ (row.querySelector("summary, a"))?.click();
	}
}

/**
 * @template Row
 * @param {string} label
 * @param {TableColumn<Row>[]} columns
 * @param {Row[]} rows
 * @param {object} options
 * @param {string} [options.sort] As State.sort. With it, the headings change that.
 * @param {Row | null} [options.marked]
 */
function dataTable(label, columns, rows, { sort, marked } = {}) {
	const sorted = columns.find(({ key }) => key === sort?.slice(1)), rising = sort?.[0] === "+";
	const ordered = sorted ? sortRows(rows, sorted, rising) : rows;
	const body = el("tbody");

	/** @param {TableColumn<Row>} column */
	const heading = (column) => el("th", {
		scope: "col",
		class: column.numeric ? "number" : null,
		title: column.hint ?? null,
		"aria-sort": column !== sorted ? null : rising ? "ascending" : "descending",
	}, sort === undefined ? column.label : button({}, () => {
		setState({ sort: ((column === sorted ? !rising : !column.numeric) ? "+" : "-") + column.key });
	}, column.label));

	const addRows = () => {
		const from = body.rows.length;

		body.append(...ordered.slice(from, from + Math.max(from, ROWS_AT_ONCE)).map((row, i) =>
			el("tr", { tabindex: from + i ? "-1" : "0", class: row === marked ? "marked" : null },
				...columns.map((column) => el("td", { class: column.numeric ? "number" : null }, column.cell(row))))));
		more.hidden = body.rows.length === ordered.length;
		more.textContent = `Show more (${formatNumber(ordered.length - body.rows.length)} left)`;
		return body.rows[from];
	};
	const more = button({ class: "more" }, () => addRows().focus());

	do
		addRows();
	while (marked && body.rows.length <= ordered.indexOf(marked));
	body.addEventListener("keydown", moveBetweenRows);
	return el("div", {},
		el("div", { class: "table" }, el("table", { "aria-label": label }, el("thead", {}, el("tr", {}, ...columns.map(heading))), body)),
		more, !rows.length && el("p", { class: "empty" }, "Nothing to show."));
}

/**
 * A filter's box with a place for its table. The box outlives redrawing, and so keeps the focus.
 * @param {string} placeholder
 */
function filteredTable(placeholder) {
	const box = el("input", { type: "search", placeholder: `${placeholder}  /`, "aria-label": placeholder, spellcheck: "false" });
	const count = el("output", { class: "muted" }), place = el("div");

	bindTextBox(box, "filter", () => place.querySelector("tbody")?.rows[0]?.focus());
	return {
		element: el("div", {}, el("div", { class: "toolbar" }, box, count), place),
		/** @type {(table: HTMLElement, summary: string) => void} */
		show(table, summary) {
			const headings = () => [...place.querySelectorAll("button")];
			const focused = headings().findIndex((each) => each === document.activeElement);
			const scroll = place.querySelector(".table")?.scrollLeft ?? 0;

			if (box.value !== state.filter)
				box.value = state.filter;
			count.textContent = summary;
			fill(place, table);
			if (focused >= 0) {
				place.querySelector(".table")?.scrollTo(scroll, 0);
				headings()[focused]?.focus();
			}
		},
	};
}

/**
 * Text over a bar.
 * @param {string} text
 * @param {number} fraction
 */
function barCell(text, fraction) {
	return el("span", { class: "bar", style: `--share: ${100 * Math.min(1, fraction || 0)}%` }, text);
}

/**
 * Text that is cut short if it is long, and whole in its tooltip.
 * @param {string} text
 * @param {string} whole
 */
function clipped(text, whole = text) {
	return el("span", { class: "clipped", title: whole }, text);
}
