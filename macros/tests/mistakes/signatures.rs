use millpond_macros::{puddle, ripple};

#[ripple]
fn not_async(_: ()) {}

#[ripple]
async fn generic<T>(_: T) {}

#[ripple]
async fn no_argument() {}

#[ripple]
async fn no_result(_: ()) {}

#[ripple]
struct NotAFunction;

impl NotAFunction {
    #[ripple]
    async fn method(&self) {}
}

#[puddle("shop.product")]
async fn two_arguments(_: (), _: ()) {}

fn main() {}
