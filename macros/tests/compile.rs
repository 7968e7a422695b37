//! Each mistake gives a compile error that points at it. `TRYBUILD=overwrite` records the errors anew.

#[test]
fn errors_point_at_the_mistake() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
