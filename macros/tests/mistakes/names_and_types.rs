// The little of `millpond` that the macro's output names, since the crate itself would take minutes to compile here.
extern crate self as millpond;

pub struct Pond;
pub struct Ripple;
pub struct PondCode;

impl Ripple {
    pub fn new<Fut>(_: &str, _: impl Fn(Pond) -> Fut) -> Self {
        Self
    }

    pub fn __parent<Fut>(self, _: &str, _: impl Fn(Pond) -> Fut) -> Self {
        self
    }
}

impl PondCode {
    pub fn with_ripple(self, _: Ripple) -> Self {
        self
    }
}

pub mod __private {
    pub struct Registration {
        pub module: &'static str,
        pub add: fn(crate::PondCode) -> crate::PondCode,
    }

    macro_rules! submit {
        ($value:expr) => {
            const _: crate::__private::Registration = $value;
        };
    }
    pub(crate) use submit;
}

#[millpond_macros::ripple(parents = [nowhere])]
async fn unknown_parent(_: Pond) -> Result<(), String> {
    Ok(())
}

#[millpond_macros::ripple]
async fn wrong_argument(_: String) -> Result<(), String> {
    Ok(())
}

fn main() {}
