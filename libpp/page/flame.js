/*
 * The flame graph, with its root at the top. The canvas is never taller than the window: it sticks
 * there while the space that the whole graph would take scrolls by, so stacks may be of any depth.
 */

const FRAME_HEIGHT = 20;

/** @type {Record<Kind, string>} */
const KIND_LABELS = {
	user: "Own code", library: "Library", kernel: "Kernel", jit: "JIT", named: "Device or other",
	unknown: "Unknown", truncated: "Truncated", program: "Program",
};

const flameCanvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const currentTree = remembered(() => `${state.invert} ${state.old} ${state.range} ${state.event}`, plantTree);

const flame = {
	rows: /** @type {FlameBox[][]} */ ([]),
	width: 0,
	widest: makeNode(null, -1),
	/** Where the keyboard is. */
	cursor: makeNode(null, -1),
	hovered: /** @type {FlameNode | null} */ (null),
	/** By function, while there is a search. */
	matches: /** @type {Uint8Array | null} */ (null),
};

/** @param {FlameNode} node */
function nodeName(node) {
	return node.fn < 0 ? "all" : functionName(node.fn);
}

/**
 * A comparison's figures. Inverted, only the innermost functions were judged against noise.
 * @param {FlameNode} node
 */
function nodeChange(node) {
	const [before, after] = state.old ? [node.weight, node.other] : [node.other, node.weight];
	let mark = node.parent ? frameMarks.get(node.frame) : data.comparison?.mark;

	if (state.invert && node.parent) {
		let innermost = node;

		while (innermost.parent?.parent)
			innermost = innermost.parent;
		mark = functionMarks.get(innermost.fn);
	}
	return { before, after, mark: mark ?? 0, judged: !state.invert || node.depth < 2 };
}

/**
 * The name of a theme's colour, and how much of it lies over the plain one.
 * @param {FlameNode | null} node
 * @returns {[string, number]}
 */
function nodeColour(node) {
	if (!node)
		return ["--frame-plain", 1];
	if (flame.matches?.[node.fn])
		return ["--frame-match", 1];
	const strength = flame.matches ? 0.25 : node.depth < flame.widest.depth ? 0.45 : 1;
	const shade = 1 - 0.07 * (Math.imul(node.fn, 0x9e3779b1) >>> 30); // tells neighbours apart
	if (!data.comparison)
		return [`--kind-${node.fn < 0 ? "program" : functionKind(node.fn)}`, strength * shade];

	const { before, after, mark } = nodeChange(node);
	const change = (after - before) / Math.max(before, after);
	return [change > 0 ? "--frame-worse" : "--frame-better",
		mark & WEIGHT_DIFFERS && change ? strength * (0.25 + 0.75 * Math.abs(change)) : 0];
}

/**
 * @param {string} name
 * @param {number} letters How many there is room for.
 */
function fitLabel(name, letters) {
	return name.length <= letters ? name : `${name.slice(0, letters - 1)}…`;
}

/** How much of the graph lies above the canvas. */
function flameScroll() {
	return flameCanvas.getBoundingClientRect().top - byId("flame-space").getBoundingClientRect().top;
}

function paintFlame() {
	const height = Math.min(flame.rows.length * FRAME_HEIGHT, innerHeight);
	const context = prepareCanvas(flameCanvas, flame.width, height), scroll = flameScroll();
	const cursor = flameCanvas.matches(":focus-visible") ? flame.cursor : null;
	const colour = themeColours();
	const first = Math.max(0, Math.floor(scroll / FRAME_HEIGHT));

	context.font = `11.5px ${themeColour("--mono")}`;
	const letterWidth = context.measureText("m").width;
	context.textBaseline = "middle";
	context.lineWidth = 2;
	context.strokeStyle = colour("--accent");
	flame.rows.slice(first, first + height / FRAME_HEIGHT + 2).forEach((row, i) => {
		const y = Math.round((first + i) * FRAME_HEIGHT - scroll);

		for (const box of row) {
			const { node } = box, x = Math.round(box.x), width = Math.round(box.x + box.width) - x - 1;
			const [name, strength] = nodeColour(node);

			if (width <= 0)
				continue;
			if (strength < 1) {
				context.fillStyle = colour("--frame-plain");
				context.fillRect(x, y, width, FRAME_HEIGHT - 1);
			}
			context.globalAlpha = strength;
			context.fillStyle = colour(name);
			context.fillRect(x, y, width, FRAME_HEIGHT - 1);
			context.globalAlpha = 1;
			if (node && width > 28) {
				context.fillStyle = colour("--frame-text");
				context.fillText(fitLabel(nodeName(node), (width - 8) / letterWidth), x + 4, y + FRAME_HEIGHT / 2, width - 6);
			}
			if (node && (node === cursor || node === flame.hovered))
				context.strokeRect(x + 1, y + 1, width - 2, FRAME_HEIGHT - 3);
		}
	});
}

/**
 * @param {FlameNode} node
 * @returns {[string, string][]}
 */
function nodeFacts(node) {
	const tree = currentTree(), unit = currentEvent()?.unit ?? "";
	/** @param {number} weight */
	const amount = (weight) => `${formatValue(weight, unit)} (${formatShare(weight, tree.root.weight)})`;
	/** @type {[string, string][]} */
	const facts = [];

	if (data.comparison) {
		const { before, after, mark, judged } = nodeChange(node);

		facts.push(["Old", formatValue(before, unit)], ["New", formatValue(after, unit)],
			["Change", formatChange(after - before, unit) + (judged ? `, ${VERDICTS[mark]}` : "")]);
	} else {
		facts.push(["Total", amount(node.weight)]);
		if (!state.invert && node.parent)
			facts.push(["Self", amount(tree.weights.self[node.frame])]);
	}
	if (node.depth > flame.widest.depth && flame.widest.parent)
		facts.push(["Of the zoom", formatShare(node.weight, flame.widest.weight)]);
	if (node.parent && functionImage(node.fn))
		facts.push(["In", functionImage(node.fn)]);
	return facts;
}

function drawLegend() {
	/** @type {(name: string, label: string) => HTMLElement} */
	const entry = (name, label) => el("li", {}, swatch(name), label);
	const shown = new Set(flame.rows.flat().map(({ node }) => node?.parent && functionKind(node.fn)));

	fill(byId("legend"), ...data.comparison ?
		[entry("--frame-worse", "More"), entry("--frame-better", "Less"), entry("--frame-plain", "Within noise")] :
		/** @type {Kind[]} */ (Object.keys(KIND_LABELS)).filter((kind) => shown.has(kind))
			.map((kind) => entry(`--kind-${kind}`, KIND_LABELS[kind])),
		flame.matches && entry("--frame-match", "Match"));
}

function drawChosen() {
	const { widest } = flame, event = currentEvent();

	if (!flame.rows.length) {
		fill(byId("chosen"), el("span", {}, "Nothing was counted in this time."));
	} else if (widest.parent) {
		fill(byId("chosen"),
			el("span", {}, el("strong", {}, nodeName(widest))),
			el("span", {}, formatShare(widest.weight, currentTree().root.weight)),
			stateLink({}, { ...goTo("functions"), fn: widest.fn }, "Callers, callees and source"));
	} else {
		fill(byId("chosen"), el("span", {}, !event?.callers ? "This event has no call stacks; operf -g records them." :
			`Each function lies ${state.invert ? "above its callers" : "under its caller"}; wider is more. Click one to zoom.`));
	}
}

function applySearch() {
	const matches = matcherOf(state.search), { weights } = currentTree();

	if (searchBox.value !== state.search)
		searchBox.value = state.search;
	flame.matches = matches && Uint8Array.from(data.functions.name, (name) => Number(matches(name)));
	const weight = flame.matches && weighMatches(weights, flame.matches);
	byId("matched").textContent = weight === null ? "" : weight ? `${formatShare(weight, weights.total)} matched` : "No match";
}

function arrangeFlame() {
	const tree = currentTree();

	flame.width = byId("flame-space").clientWidth;
	flame.rows = tree.root.weight > 0 ? layOutFlame(tree, flame.widest, flame.width) : [];
	byId("flame-space").style.height = `${flame.rows.length * FRAME_HEIGHT}px`;
	if (!boxOfNode(flame.cursor))
		flame.cursor = flame.widest;
	drawLegend();
	paintFlame();
}

/** @type {StateListener} */
function drawFlame(changed) {
	flame.widest = nodeAtPath(currentTree(), state.zoom);
	flame.hovered = null;
	if (changed.has("search") || changed.has("event") || changed.has("range") || changed.has("old"))
		applySearch();
	byId("invert").setAttribute("aria-pressed", String(state.invert));
	byId("old-widths").setAttribute("aria-pressed", String(state.old));
	byId("unzoom").toggleAttribute("disabled", !flame.widest.parent);
	arrangeFlame();
	drawChosen();
}

/** @param {FlameNode} node */
function boxOfNode(node) {
	return flame.rows[node.depth]?.find((box) => box.node === node);
}

/**
 * Where a node is in the window, if it is drawn.
 * @param {FlameNode} node
 */
function placeOfNode(node) {
	const box = boxOfNode(node), space = byId("flame-space").getBoundingClientRect();

	return box && new DOMRect(space.left + box.x, space.top + node.depth * FRAME_HEIGHT, box.width, FRAME_HEIGHT);
}

/** @param {MouseEvent} event */
function nodeUnder(event) {
	const space = byId("flame-space").getBoundingClientRect(), x = event.clientX - space.left;
	const row = flame.rows[Math.floor((event.clientY - space.top) / FRAME_HEIGHT)];

	return row?.find((box) => x >= box.x && x < box.x + box.width)?.node ?? null;
}

/** @param {FlameNode | null} node */
function zoomTo(node) {
	if (!node)
		return;
	flame.cursor = node;
	setState({ zoom: pathOfNode(node) });
}

/** @param {FlameNode | null | undefined} node */
function moveCursor(node) {
	flame.cursor = node ?? flame.cursor;
	const before = placeOfNode(flame.cursor), facts = nodeFacts(flame.cursor);

	if (!before)
		return;
	scrollBy(0, Math.min(0, before.top - FRAME_HEIGHT) + Math.max(0, before.bottom + FRAME_HEIGHT - innerHeight));
	paintFlame();
	const place = placeOfNode(flame.cursor) ?? before;
	showTooltip(place.left, place.bottom - 8, nodeName(flame.cursor), facts);
	speak(`${nodeName(flame.cursor)}. ${facts.map((fact) => fact.join(" ")).join(". ")}`);
}

/** @param {number} depth */
function drawnNodes(depth) {
	return (flame.rows[depth] ?? []).flatMap(({ node }) => node ? [node] : []);
}

/** @param {number} step */
function moveSideways(step) {
	const nodes = drawnNodes(flame.cursor.depth);

	moveCursor(nodes[nodes.indexOf(flame.cursor) + step]);
}

/** @type {Record<string, () => unknown>} */
const flameKeys = {
	ArrowLeft: () => moveSideways(-1),
	ArrowRight: () => moveSideways(1),
	ArrowUp: () => moveCursor(flame.cursor.parent),
	ArrowDown: () => moveCursor(drawnNodes(flame.cursor.depth + 1)
		.filter((node) => node.parent === flame.cursor).sort((a, b) => b.weight - a.weight)[0]),
	Enter: () => zoomTo(flame.cursor),
	Backspace: () => zoomTo(flame.widest.parent),
	f: () => flame.cursor.parent && setState({ ...goTo("functions"), fn: flame.cursor.fn }),
};

/** @param {FlameNode | null} node */
function hoverNode(node) {
	if (!node)
		hideTooltip();
	if (node === flame.hovered)
		return;
	flame.hovered = node;
	paintFlame();
}

function startFlame() {
	const element = byId("flame");

	addPanel({ id: "flame", group: "Profile", label: "Flame graph", element, timed: true, draw: drawFlame, focus: flameCanvas });
	onRepaint(() => element.hidden || arrangeFlame());
	addEventListener("scroll", () => element.hidden || paintFlame());

	flameCanvas.addEventListener("mousemove", (event) => {
		const node = nodeUnder(event);

		hoverNode(node);
		if (node)
			showTooltip(event.clientX, event.clientY, nodeName(node), nodeFacts(node));
	});
	flameCanvas.addEventListener("mouseleave", () => hoverNode(null));
	flameCanvas.addEventListener("click", (event) => zoomTo(nodeUnder(event)));
	flameCanvas.addEventListener("focus", () => flameCanvas.matches(":focus-visible") && paintFlame());
	flameCanvas.addEventListener("blur", () => {
		hideTooltip();
		paintFlame();
	});
	onKeys(flameCanvas, flameKeys);

	bindTextBox(searchBox, "search", () => flameCanvas.focus());
	byId("invert").addEventListener("click", () => setState({ invert: !state.invert, zoom: [] }));
	byId("unzoom").addEventListener("click", () => setState({ zoom: [] }));
	byId("old-widths").addEventListener("click", () => setState({ old: !state.old }));
	byId("old-widths").hidden = !data.comparison;
}

if (data.events.length)
	startFlame();
