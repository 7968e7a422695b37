use millpond_macros::{puddle, ripple};

type Result = std::result::Result<(), String>;

#[ripple(parent = [other])]
async fn misspelt(_: ()) -> Result {
    Ok(())
}

#[ripple(parents = ["other"])]
async fn quoted(_: ()) -> Result {
    Ok(())
}

#[ripple(name = other)]
async fn unquoted(_: ()) -> Result {
    Ok(())
}

#[ripple(always_run, parents = [circular])]
async fn circular(_: ()) -> Result {
    Ok(())
}

#[puddle]
async fn no_target(_: ()) -> Result {
    Ok(())
}

fn main() {}
