// Spends its time in hotLoop, and calls it through a builtin.
function hotLoop(seed) {
	for (let i = 0; i < 1000000; i++)
		seed = (Math.imul(seed, 1103515245) + 12345) | 0;
	return seed;
}

let seeds = [1, 2, 3, 4];
while (process.cpuUsage().user < 700000)
	seeds = seeds.map(hotLoop);
