/** Spends its time in hotLoop. */
public class Hot {
	static int hotLoop(int seed) {
		for (int i = 0; i < 1000000; i++)
			seed = seed * 1103515245 + (seed >>> 7);
		return seed;
	}

	public static void main(String[] words) throws Exception {
		int seed = 1;

		System.out.println("ready");
		System.in.read();
		for (int i = 0; i < 400; i++)
			seed = hotLoop(seed);
		System.out.println(seed);
		System.in.read();
	}
}
