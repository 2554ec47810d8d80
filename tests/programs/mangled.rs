// Spends its time in a trait's method.
use std::hint::black_box;

trait Shape {
    fn area(&self) -> u64;
}

struct Square(u64);

impl Shape for Square {
    #[inline(never)]
    fn area(&self) -> u64 {
        (0..self.0).fold(0, |sum, side| black_box(sum ^ side))
    }
}

fn main() {
    black_box(Square(black_box(100_000_000)).area());
}
