//! Tests that need a driver or a library.

use std::fmt::Display;

use libtest_mimic::Trial;

/// Stands in for the tests of `what`, which is absent: a failure if `CROSSKERN_REQUIRE` lists it,
/// and an ignored test otherwise.
pub fn absent(what: &str, reason: impl Display) -> Trial {
    let list = std::env::var("CROSSKERN_REQUIRE").unwrap_or_default();
    let is_required = list.split(',').any(|item| item.trim() == what);
    let reason = reason.to_string();
    Trial::test(format!("{what}::is_present"), move || Err(reason.into()))
        .with_ignored_flag(!is_required)
}

/// Whether the slow tests run too, as under `cargo xtask test --full`.
#[allow(dead_code, reason = "only some test programs have slow tests")]
pub fn is_full() -> bool {
    std::env::var_os("CROSSKERN_TEST_FULL").is_some_and(|it| !it.is_empty())
}
