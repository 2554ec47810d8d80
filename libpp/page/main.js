/* The frame around the panels: findings, navigation, the event's picker and keys. It runs last. */

const eventPicker = /** @type {HTMLSelectElement} */ (byId("event"));
const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {Panel | undefined} */
let shownPanel;

function currentPanel() {
	return panels.find((panel) => panel.id === state.tab) ?? panels[0];
}

/**
 * Findings are about the whole time, so following one drops the range.
 * @param {Finding} finding
 * @returns {Partial<State>}
 */
function placeOfFinding({ view, row, event, fn }) {
	if (view !== null)
		return { ...goTo(viewTab(data.views[view])), row };
	return { ...goTo("functions"), event: data.events[event ?? 0].name, zoom: [], fn, range: null };
}

/** @param {Finding} finding */
function findingCard(finding) {
	const share = finding.share === null ? "" : formatPercent(finding.share);
	const parts = finding.count > 1 ? ` in ${formatNumber(finding.count)} ${finding.counted}` : "";
	const rest = parts + [share, finding.context].filter(Boolean).map((text) => ` · ${text}`).join("");
	const value = formatValue(finding.value, finding.unit);

	return el("li", {}, stateLink({ title: `${finding.subject}\n${value}${rest}` }, placeOfFinding(finding),
		el("span", { class: "caption" }, finding.title),
		el("strong", {}, finding.subject),
		el("span", { class: "muted" }, el("b", {}, value), rest)));
}

function buildTabs() {
	for (const group of new Set(panels.map((panel) => panel.group))) {
		byId("tabs").append(el("p", { class: "caption" }, group));
		for (const { id, label } of panels.filter((panel) => panel.group === group))
			byId("tabs").append(stateLink({ "data-tab": id }, goTo(id), label));
	}
}

/** @param {string} name */
function withEvent(name) {
	return name === currentEvent()?.name ? {} : { event: name, zoom: [] };
}

function buildEventPicker() {
	const details = el("optgroup", { label: "Details" });

	for (const { name, detail, description } of data.events)
		(detail ? details : eventPicker).append(el("option", { value: name, title: description }, name));
	if (details.firstChild)
		eventPicker.append(details);
	eventPicker.addEventListener("change", () => setState(withEvent(eventPicker.value)));
}

/**
 * Counts are stored by window, so they may cover more than was selected.
 * @param {ProfileEvent} event
 * @param {[number, number]} range
 */
function rangeCaveat(event, range) {
	if (!event.slices || !data.time)
		return el("span", { class: "warning" }, "covers the whole time");
	const [first, last] = bucketsTouched(data.time, range);
	const covered = [data.time.start[first], data.time.end[last - 1]];

	return first < last && covered[1] - covered[0] > 1.05 * (range[1] - range[0]) &&
		el("span", { class: "warning", title: "Samples are stored by window" }, `covers ${formatSpan(covered)}`);
}

function drawEventBar() {
	const event = currentEvent(), { range } = state;

	byId("event-bar").hidden = !event;
	if (!event)
		return;
	const { total, samples } = currentWeights();
	const amount = (data.comparison ? `${formatValue(currentOldWeights().total, event.unit)} → ` : "") +
		formatValue(total, event.unit) + (samples ? ` in ${formatCount(samples, "sample")}` : "");
	/** @param {string} text */
	const warning = (text) => stateLink({ class: "warning" }, goTo("about"), text);

	eventPicker.value = event.name;
	fill(byId("event-facts"),
		el("span", {}, [amount, event.description].filter(Boolean).join(" · ")),
		event.lost > 0 && warning(`${formatShare(event.lost, event.lost + event.samples)} lost`),
		event.truncated > 0 && warning(`${formatShare(event.truncated, event.weight)} truncated`),
		range && rangeCaveat(event, range));
	byId("whole-time").hidden = !range;
	if (range)
		fill(byId("whole-time"), `${formatSpan(range)} ×`);
}

function applyTheme() {
	const theme = state.theme || (systemIsDark.matches ? "dark" : "light");

	document.documentElement.dataset.theme = theme;
	byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
}

function switchTheme() {
	setState({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" }, true);
}

/** @param {Panel} panel */
function showPanel(panel) {
	for (const { element } of panels)
		element.hidden = element !== panel.element;
	byId("timed").hidden = !panel.timed;
	for (const link of byId("tabs").querySelectorAll("a")) {
		if (link.dataset.tab === panel.id)
			link.setAttribute("aria-current", "page");
		else
			link.removeAttribute("aria-current");
	}
	shownPanel = panel;
}

/** @type {StateListener} */
function drawPage(changed) {
	const panel = currentPanel(), isNew = panel !== shownPanel;
	const focused = document.activeElement;

	hideTooltip();
	if (changed.has("theme"))
		applyTheme();
	if (changed.has("event") || changed.has("range"))
		drawEventBar();
	if (isNew)
		showPanel(panel);
	panel.draw(isNew ? new Set(stateKeys) : changed);
	keepFocus(focused);
	if ((changed.has("tab") || changed.has("fn")) && byId("main").getBoundingClientRect().top < 0)
		byId("main").scrollIntoView();
	if (changed.has("row") && state.row !== null)
		panel.element.querySelector(".marked")?.firstElementChild?.scrollIntoView({ block: "nearest" });
}

/**
 * If what had the focus is gone, keys should go on from the panel, and not from the page's top.
 * @param {Element | null} before
 */
function keepFocus(before) {
	const now = document.activeElement;

	if (now === document.body ? before !== now : !now?.getClientRects().length || now.matches(":disabled"))
		(currentPanel().focus ?? byId("main")).focus({ preventScroll: true });
}

/** @param {number} step */
function stepPanel(step) {
	const links = [...byId("tabs").querySelectorAll("a")];
	const at = links.findIndex((link) => link.hasAttribute("aria-current"));
	const next = links[(at + step + links.length) % links.length];

	next.click();
	(currentPanel().focus ?? next).focus({ preventScroll: true });
}

function stepEvent() {
	if (!data.events.length || !currentPanel().timed)
		return;
	const { value } = eventPicker.options[(eventPicker.selectedIndex + 1) % eventPicker.length];
	setState(withEvent(value));
	speak(value);
}

/** @type {Record<string, () => void>} */
const pageKeys = {
	"?": () => helpDialog.showModal(),
	"[": () => stepPanel(-1),
	"]": () => stepPanel(1),
	"/": () => currentPanel().element.querySelector("input")?.focus(),
	e: stepEvent,
	r: () => stripCanvas.focus(),
	t: switchTheme,
	i: () => currentPanel().id === "flame" && byId("invert").click(),
	Escape: () => setState(currentPanel().id === "flame" ? { zoom: [] } :
		currentPanel().id === "timeline" ? { span: null, picked: null } : { fn: null }),
};

/** @param {KeyboardEvent} event */
function onPageKey(event) {
	// Many layouts need AltGr or Option to type a bracket.
	const isChord = event.altKey ? !"[]".includes(event.key) : event.ctrlKey || event.metaKey;
	const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
	const finding = /^[1-9]$/.test(event.key) && byId("findings").querySelectorAll("a")[Number(event.key) - 1];
	const action = finding ? () => finding.click() : pageKeys[event.key];

	if (!action || isChord || isTyping || event.defaultPrevented || helpDialog.open)
		return;
	event.preventDefault();
	action();
}

function startPage() {
	addAboutPanel();
	document.title = `${data.title} – opscope`;
	byId("title").textContent = data.title;
	byId("summary").textContent = summaryLine();
	fill(byId("findings"), ...data.findings.map(findingCard));
	buildTabs();
	buildEventPicker();
	byId("whole-time").title = "Show the whole time again";
	byId("whole-time").addEventListener("click", () => setState({ range: null, span: null }));
	byId("theme").addEventListener("click", switchTheme);
	byId("show-help").addEventListener("click", () => helpDialog.showModal());
	systemIsDark.addEventListener("change", applyTheme);
	addEventListener("keydown", onPageKey);

	// First, so that the others find their elements shown and the theme set.
	stateListeners.unshift(drawPage);
	announceState(stateKeys);
	document.body.removeAttribute("aria-busy");
	if (document.activeElement === document.body)
		currentPanel().focus?.focus({ preventScroll: true });
}

startPage();
