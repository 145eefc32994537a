//! Keeps what NVRTC makes on disk. A hit compiles nothing, so it spares NVRTC's slow first call.

use std::ffi::CString;

use crosskern_disk::DiskCache;

use super::{Translation, Unit, signature};

/// The place of one translation.
pub(super) struct Entry<'s> {
    cache: &'s DiskCache,
    /// All that NVRTC is given. The options hold the target, and the text holds the defines.
    key: String,
}

impl<'s> Entry<'s> {
    /// `None` if the text may name a file, which can change while the key stays the same.
    pub fn new(
        cache: &'s DiskCache,
        version: (u32, u32),
        options: &[String],
        unit: &Unit<'_>,
    ) -> Option<Self> {
        let includes = |line: &str| line.trim_start().starts_with('#') && line.contains("include");
        let (names, text) = (signature::expressions(unit.entry), &unit.text);
        (!text.lines().any(includes)).then(|| Self {
            cache,
            key: format!("NVRTC {version:?} {options:?} {names:?}\n{text}"),
        })
    }

    pub fn read(&self) -> Option<Translation> {
        let [kernel, spelling, code, log] = self.cache.read(&self.key)?;
        Some(Translation {
            symbols: [CString::new(kernel).ok()?, CString::new(spelling).ok()?],
            code,
            log: String::from_utf8(log).ok()?,
        })
    }

    /// A cache that cannot be written only costs the next process this compilation.
    pub fn write(&self, Translation { symbols, code, log }: &Translation) {
        let [kernel, spelling] = symbols.each_ref().map(|symbol| symbol.as_bytes());
        let fields = [kernel, spelling, code, log.as_bytes()];
        let _ = self.cache.write(&self.key, &fields);
    }
}
