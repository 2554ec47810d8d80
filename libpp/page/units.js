/* Numbers for people to read: three digits and a unit, as in the text reports. */

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const SIZE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];

/** @param {number} value */
function formatNumber(value) {
	const size = Math.abs(value);

	return Number.isInteger(value) || size >= 99.95 ? wholeNumbers.format(value) : value.toPrecision(3);
}

/**
 * @param {number} value
 * @param {string[]} units Each a thousand times the one before.
 */
function formatScaled(value, units) {
	let step = 0;

	for (; Math.abs(value) >= 999.5 && step < units.length - 1; step++)
		value /= 1000;
	const digits = step && Math.abs(value) < 99.95 ? value.toPrecision(3) : formatNumber(value);
	return `${digits} ${units[step]}`;
}

/** @param {number} percent */
function formatPercent(percent) {
	return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
	return formatPercent(whole ? 100 * part / whole : 0);
}

/**
 * @param {number} value
 * @param {string} unit
 */
function formatValue(value, unit) {
	const [, measure, rate = ""] = /^([^/]*)(.*)$/s.exec(unit) ?? [];

	if (measure === "ns")
		return formatScaled(value, TIME_UNITS) + rate;
	if (measure === "bytes")
		return formatScaled(value, SIZE_UNITS) + rate;
	if (unit === "%")
		return formatPercent(value);
	if (unit === "timestamp")
		return `${(value / 1e9).toFixed(6)} s`;
	return `${formatNumber(value)} ${unit}`.trim();
}

/**
 * @param {number} change
 * @param {string} unit
 */
function formatChange(change, unit) {
	return (change > 0 ? "+" : change < 0 ? "−" : "") + formatValue(Math.abs(change), unit);
}

/**
 * @param {number} count
 * @param {string} noun
 */
function formatCount(count, noun) {
	return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}
