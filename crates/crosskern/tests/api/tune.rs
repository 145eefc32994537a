//! Tuning from the library.

use std::time::Duration;

use crosskern::{Device, Result};

#[test]
fn progress_names_the_default_and_then_each_candidate() -> Result<()> {
    let dev = Device::open("cpu")?;
    // The buffer that flushes the caches is a share of this.
    dev.set_memory_budget(32 << 20);
    let mut names = Vec::new();
    let tuning = dev.tune("saxpy/f32/144", Duration::MAX, |at| {
        names.push(at.candidate.to_owned());
    })?;
    assert_eq!(names[0], "default");
    assert!(tuning.is_complete && tuning.tried > 0 && tuning.tried + 1 == names.len());
    Ok(())
}
