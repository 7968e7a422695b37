//! The manual, as tests. Its Rust runs as doctests, and its Python and dbt in the tests of `python/`.

mod examples;
mod links;
mod options;
mod page;
mod terminal;
