/* Making elements. Strings only ever become text nodes, so no name can turn into markup. */

/** @typedef {Node | string | null | false} Content */

/** @param {string} id */
function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Element} parent
 * @param {Content[]} children
 */
function fill(parent, ...children) {
	parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | null>} attributes Those that are null are left out.
 * @param {Content[]} children
 */
function el(tag, attributes = {}, ...children) {
	const element = document.createElement(tag);

	for (const [name, value] of Object.entries(attributes)) {
		// The content security policy refuses the attribute, but not the property.
		if (name === "style")
			element.style.cssText = value ?? "";
		else if (value !== null)
			element.setAttribute(name, value);
	}
	fill(element, ...children);
	return element;
}

/**
 * @param {Record<string, string | null>} attributes
 * @param {() => void} action
 * @param {Content[]} children
 */
function button(attributes, action, ...children) {
	const element = el("button", { type: "button", ...attributes }, ...children);

	element.addEventListener("click", action);
	return element;
}

/**
 * A link to another state of the page. It can be opened in a new tab, too.
 * @param {Record<string, string | null>} attributes
 * @param {Partial<State>} changes
 * @param {Content[]} children
 */
function stateLink(attributes, changes, ...children) {
	const link = el("a", { href: fragmentWith(changes), ...attributes }, ...children);

	link.addEventListener("pointerdown", () => link.setAttribute("href", fragmentWith(changes)));
	link.addEventListener("click", (event) => {
		if (event.ctrlKey || event.metaKey || event.shiftKey)
			return;
		event.preventDefault();
		setState(changes);
	});
	return link;
}

/** @param {string} colour The name of one of the theme's. */
function swatch(colour) {
	return el("span", { class: "swatch", style: `background: var(${colour})` });
}

/**
 * The value of one of the theme's colours, such as "--text".
 * @param {string} name
 */
function themeColour(name) {
	return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** Like themeColour(), but quick enough for each box of one painting. */
function themeColours() {
	/** @type {Record<string, string>} */
	const colours = {};

	return (/** @type {string} */ name) => colours[name] ??= themeColour(name);
}

/**
 * Sizes a canvas in CSS pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function prepareCanvas(canvas, width, height) {
	const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
	const across = Math.round(width * devicePixelRatio), down = Math.round(height * devicePixelRatio);

	if (canvas.width !== across || canvas.height !== down)
		Object.assign(canvas, { width: across, height: down });
	canvas.style.height = `${height}px`;
	context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
	context.clearRect(0, 0, width, height);
	return context;
}

/**
 * Calls back when canvases are out of date: the window's size or the theme has changed.
 * @param {() => void} repaint
 */
function onRepaint(repaint) {
	addEventListener("resize", repaint);
	matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
	new MutationObserver(repaint).observe(document.documentElement, { attributes: true });
}

/**
 * Tells a drag from a click, by mouse or finger.
 * @param {HTMLElement} element
 * @param {object} handlers
 * @param {(press: PointerEvent, now: PointerEvent) => void} handlers.drag
 * @param {(done: boolean) => void} handlers.drop Not done if the browser took the gesture over.
 * @param {(event: PointerEvent) => void} handlers.click
 * @param {(event: PointerEvent | null) => void} handlers.hover Null on leaving.
 */
function onPointer(element, { drag, drop, click, hover }) {
	/** @type {PointerEvent | null} */
	let press = null;
	let dragging = false;
	/** @param {PointerEvent} event */
	const release = (event) => {
		if (dragging)
			drop(event.type === "pointerup");
		else if (press && event.type === "pointerup")
			click(event);
		press = null;
		dragging = false;
	};

	element.addEventListener("pointerdown", (event) => {
		if (event.button || !event.isPrimary)
			return;
		press = event;
		element.setPointerCapture(event.pointerId);
	});
	element.addEventListener("pointermove", (event) => {
		dragging ||= press !== null && Math.abs(event.clientX - press.clientX) > 3;
		if (press && dragging)
			drag(press, event);
		else
			hover(event);
	});
	element.addEventListener("pointerup", release);
	element.addEventListener("pointercancel", release);
	element.addEventListener("pointerleave", () => hover(null));
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => unknown>} keys
 */
function onKeys(element, keys) {
	element.addEventListener("keydown", (event) => {
		if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)
			return;
		event.preventDefault();
		keys[event.key](event);
	});
}

/**
 * Shows the tooltip beside a point of the window.
 * @param {number} x
 * @param {number} y
 * @param {string} title
 * @param {[string, string][]} facts Labels and values.
 */
function showTooltip(x, y, title, facts) {
	const tip = byId("tooltip"), gap = 14;

	fill(tip, el("strong", {}, title), factList(facts));
	tip.hidden = false;
	const { width, height } = tip.getBoundingClientRect();
	const left = Math.min(x + gap, document.documentElement.clientWidth - width - gap);
	const top = y + gap + height < innerHeight ? y + gap : y - gap - height;
	tip.style.transform = `translate(${Math.max(0, left)}px, ${Math.max(0, top)}px)`;
}

function hideTooltip() {
	byId("tooltip").hidden = true;
}

/** @param {[string, string][]} facts */
function factList(facts) {
	return el("dl", {}, ...facts.flatMap(([label, value]) => [el("dt", {}, label), el("dd", {}, value)]));
}

/**
 * Tells a screen reader.
 * @param {string} text
 */
function speak(text) {
	byId("spoken").textContent = text;
}

/**
 * One of the things that the main area can show, with its place in the navigation.
 * @typedef {object} Panel
 * @property {string} id For State.tab.
 * @property {string} group The heading that it is listed under.
 * @property {string} label
 * @property {HTMLElement} element It is shown and hidden for the panel.
 * @property {boolean} timed The event's picker and the load strip stand above it.
 * @property {StateListener} draw Called while it is shown: at first with every key.
 * @property {HTMLElement} [focus] What takes its keys.
 */

/** @type {Panel[]} */
const panels = [];

/** @param {Panel} panel */
function addPanel(panel) {
	panels.push(panel);
}

/**
 * The state that shows a panel afresh.
 * @param {string} tab
 * @returns {Partial<State>}
 */
function goTo(tab) {
	return { tab, filter: "", sort: "", row: null, fn: null };
}
