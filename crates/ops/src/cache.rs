//! Remembers recent plans under keys that are built on the stack.

use std::hash::Hasher;
use std::sync::Arc;

use crosskern_core::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Label, Layout};

/// A full cache is emptied: planning again compiles nothing.
const MAX_ENTRIES: usize = 1024;

/// All that a value depends on, as words. Lists carry their lengths, so keys cannot run together.
#[derive(Default)]
pub(crate) struct Key(SmallVec<[u64; 128]>);

impl Key {
    pub fn word(&mut self, word: u64) {
        self.0.push(word);
    }

    fn list(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.word(words.len() as u64);
        self.0.extend(words);
    }

    pub fn text(&mut self, text: &str) {
        self.word(text.len() as u64);
        self.write(text.as_bytes());
    }

    pub fn shape(&mut self, shape: &[usize]) {
        self.list(shape.iter().map(|&size| size as u64));
    }

    pub fn labels(&mut self, labels: &[Label]) {
        self.list(labels.iter().map(|&label| label.into()));
    }

    /// The strides, and the `offset` that a plan is made for.
    pub fn placement(&mut self, layout: &Layout, offset: usize) {
        self.list(layout.strides().iter().map(|&stride| stride as u64));
        self.word(offset as u64);
    }
}

/// Lets a key take any value that can be hashed, with nothing lost.
impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        let pack = |bytes: &[u8]| (bytes.iter()).fold(0, |word, &byte| word << 8 | u64::from(byte));
        self.0.extend(bytes.chunks(8).map(pack));
    }

    fn write_u64(&mut self, word: u64) {
        self.word(word);
    }

    fn write_usize(&mut self, word: usize) {
        self.word(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

/// The standard hash would take a tenth of a small call. With so few entries, no keys can make a weaker one slow.
pub(crate) struct Cache<V>(Mutex<FxHashMap<Box<[u64]>, Arc<V>>>);

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V> Cache<V> {
    /// The value under `key`. `make` runs without the lock, so that a long search stops no one else.
    pub fn get_or_make(&self, key: &Key, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(value) = self.0.lock().get(&key.0[..]) {
            return Ok(Arc::clone(value));
        }
        let value = Arc::new(make()?);
        let mut entries = self.0.lock();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(key.0[..].into(), Arc::clone(&value));
        Ok(value)
    }
}
