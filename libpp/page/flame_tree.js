/*
 * The flame graph's tree and its layout. Nodes are made only once their parent is wide enough to
 * be drawn, so the cost follows the size of the window and not that of the profile.
 */

/**
 * @typedef {object} FlameNode
 * @property {number} fn -1 for the root.
 * @property {FlameNode | null} parent
 * @property {number} depth
 * @property {number} weight
 * @property {number} other Its weight on the other side of a comparison.
 * @property {number} frame Top down, the frame that it stands for.
 * @property {number[] | null} stacks Inverted: for each of its stacks the innermost frame, then the next to visit.
 * @property {FlameNode[] | null} children By name.
 */

/**
 * @typedef {object} FlameTree
 * @property {FlameNode} root
 * @property {Weights} weights
 * @property {Weights | null} others
 */

/**
 * @param {FlameNode | null} parent
 * @param {number} fn
 * @returns {FlameNode}
 */
function makeNode(parent, fn) {
	const depth = parent ? parent.depth + 1 : 0;

	return { fn, parent, depth, weight: 0, other: 0, frame: frameCount, stacks: null, children: null };
}

/** @returns {FlameTree} */
function plantTree() {
	const weights = state.old ? currentOldWeights() : currentWeights();
	const others = !data.comparison ? null : state.old ? currentWeights() : currentOldWeights();
	const root = { ...makeNode(null, -1), weight: weights.total, other: others?.total ?? 0 };

	if (state.invert) {
		root.stacks = [];
		for (let frame = 0; frame < frameCount; frame++) {
			if (weights.self[frame] || others?.self[frame])
				root.stacks.push(frame, frame);
		}
	}
	return { root, weights, others };
}

/**
 * @param {FlameTree} tree
 * @param {FlameNode} node
 */
function calleeNodes({ weights, others }, node) {
	const children = [];

	for (let frame = firstChild[node.frame]; frame >= 0; frame = nextSibling[frame]) {
		const child = makeNode(node, frameFn[frame]);

		child.frame = frame;
		child.weight = weights.sum[frame];
		child.other = others ? others.sum[frame] : 0;
		children.push(child);
	}
	return children;
}

/**
 * @param {FlameTree} tree
 * @param {FlameNode} node
 * @param {number[]} stacks
 */
function callerNodes({ weights, others }, node, stacks) {
	/** @type {Map<number, FlameNode>} */
	const children = new Map();

	for (let i = 0; i < stacks.length; i += 2) {
		const innermost = stacks[i], frame = stacks[i + 1];
		let child = children.get(frameFn[frame]);

		if (!child) {
			child = makeNode(node, frameFn[frame]);
			child.stacks = [];
			children.set(child.fn, child);
		}
		child.weight += weights.self[innermost];
		child.other += others ? others.self[innermost] : 0;
		if (frameParent[frame] >= 0)
			child.stacks?.push(innermost, frameParent[frame]);
	}
	return [...children.values()];
}

/**
 * @param {FlameTree} tree
 * @param {FlameNode} node
 */
function childNodes(tree, node) {
	const names = data.functions.name;

	if (!node.children) {
		node.children = (node.stacks ? callerNodes(tree, node, node.stacks) : calleeNodes(tree, node))
			.filter((child) => child.weight > 0)
			.sort((a, b) => names[a.fn] < names[b.fn] ? -1 : names[a.fn] > names[b.fn] ? 1 : a.fn - b.fn);
		node.stacks = null;
	}
	return node.children;
}

/**
 * Follows a path of functions as far as it exists.
 * @param {FlameTree} tree
 * @param {number[]} path
 */
function nodeAtPath(tree, path) {
	let node = tree.root;

	for (const fn of path) {
		const child = childNodes(tree, node).find((each) => each.fn === fn);

		if (!child)
			break;
		node = child;
	}
	return node;
}

/** @param {FlameNode} node */
function pathOfNode(node) {
	const path = [];

	for (; node.parent; node = node.parent)
		path.push(node.fn);
	return path.reverse();
}

/**
 * A node as it is drawn. A run of nodes too narrow to draw is one box without a node.
 * @typedef {{node: FlameNode | null, x: number, width: number}} FlameBox
 */

const NARROWEST_FRAME = 2;

/**
 * Gives a row of boxes for each depth, from left to right.
 * @param {FlameTree} tree
 * @param {FlameNode} widest It and its ancestors fill the width.
 * @param {number} width
 */
function layOutFlame(tree, widest, width) {
	/** @type {FlameBox[][]} */
	const rows = [];
	const scale = width / widest.weight;

	for (let node = /** @type {FlameNode | null} */ (widest); node; node = node.parent)
		rows[node.depth] = [{ node, x: 0, width }];
	for (;;) {
		/** @type {FlameBox[]} */
		const row = [];

		for (let { node, x } of rows[rows.length - 1]) {
			/** @type {FlameBox | null} */
			let run = null;

			for (const child of node ? childNodes(tree, node) : []) {
				const across = child.weight * scale;

				if (across >= NARROWEST_FRAME) {
					row.push({ node: child, x, width: across });
					run = null;
				} else if (run) {
					run.width += across;
				} else {
					row.push(run = { node: null, x, width: across });
				}
				x += across;
			}
		}
		if (!row.length)
			return rows;
		rows.push(row);
	}
}
