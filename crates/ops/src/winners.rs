//! What tuning has found fastest, by class of contraction.
//!
//! A winner is only a wish, as [`Settings::candidate`](crate::Settings::candidate) is. The planner grants it where that kernel
//! can run, so no entry, whatever it holds, can make a plan wrong.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crosskern_disk::DiskCache;
use parking_lot::Mutex;

/// Ends the configuration of a plan that is not the shipped default.
pub(crate) const MARK: &str = ", autotuned";

/// A point in the tuning space. The default leaves everything to the planner.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TuningPoint {
    /// As [`Settings::candidate`](crate::Settings::candidate).
    pub candidate: Option<String>,
    /// As [`Settings::splits`](crate::Settings::splits).
    pub splits: Option<usize>,
}

impl fmt::Display for TuningPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.candidate.as_deref().unwrap_or("default"))?;
        (self.splits).map_or(Ok(()), |splits| write!(f, " with splits={splits}"))
    }
}

/// The contractions that share a winner: those of one device model, driver and set of kernels,
/// which agree in settings, type, layout and alignment, and roughly in their sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class(pub(crate) String);

/// A table of winners. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Winners(Arc<Table>);

#[derive(Debug, Default)]
struct Table {
    disk: Option<DiskCache>,
    /// Asked once, so that a user who never tunes pays for no class and no file.
    is_stocked: OnceLock<bool>,
    /// What this process has set, which comes before the disk.
    own: Mutex<HashMap<Class, TuningPoint>>,
    /// In a trial, each class that was planned, with its multiply-adds.
    asked: Option<Mutex<Vec<(Class, usize)>>>,
}

/// Tables are equal if one is a clone of the other.
impl PartialEq for Winners {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Winners {}

impl Winners {
    /// The winners in the user's cache; in memory alone if that is off.
    pub fn from_env() -> Self {
        crosskern_disk::root().map_or_else(Self::default, |root| Self::in_cache(&root))
    }

    /// The winners of the cache at `root`.
    pub fn in_cache(root: &Path) -> Self {
        Self(Arc::new(Table {
            disk: Some(DiskCache::winners(root)),
            ..Table::default()
        }))
    }

    /// A table of `choices` alone, which notes the classes that it is [`asked`](Self::asked) for.
    pub fn trial(choices: HashMap<Class, TuningPoint>) -> Self {
        Self(Arc::new(Table {
            own: Mutex::new(choices),
            asked: Some(Mutex::default()),
            ..Table::default()
        }))
    }

    /// The classes that were planned with a trial's table, each once, the dearest first.
    pub fn asked(&self) -> Vec<Class> {
        let mut asked = (self.0.asked.as_ref()).map_or_else(Vec::new, |it| it.lock().clone());
        asked.sort_by_key(|&(_, products)| std::cmp::Reverse(products));
        let mut seen = HashSet::new();
        asked.retain(|(class, _)| seen.insert(class.clone()));
        asked.into_iter().map(|(class, _)| class).collect()
    }

    /// The winner of `class`, or the default.
    pub fn get(&self, class: &Class) -> TuningPoint {
        let own = self.0.own.lock().get(class).cloned();
        let stored = || {
            let [candidate, splits] = self.0.disk.as_ref()?.read(&class.0)?;
            let text = |bytes| String::from_utf8(bytes).ok().filter(|it| !it.is_empty());
            Some(TuningPoint {
                candidate: text(candidate),
                splits: text(splits).and_then(|it| it.parse().ok()),
            })
        };
        own.or_else(stored).unwrap_or_default()
    }

    /// Sets the winner of `class` for plans made from now on, even if writing it to disk fails.
    pub fn set(&self, class: &Class, choice: &TuningPoint) -> io::Result<()> {
        self.0.own.lock().insert(class.clone(), choice.clone());
        let Some(disk) = &self.0.disk else {
            return Ok(());
        };
        if *choice == TuningPoint::default() {
            return disk.remove(&class.0);
        }
        let candidate = choice.candidate.as_deref().unwrap_or_default();
        let splits = choice.splits.map(|it| it.to_string()).unwrap_or_default();
        disk.write(&class.0, &[candidate.as_bytes(), splits.as_bytes()])
    }

    /// The winner of a contraction of `products` multiply-adds. A bare table does not ask for its `class`.
    pub(crate) fn choice_for(
        &self,
        class: impl FnOnce() -> Class,
        products: impl FnOnce() -> usize,
    ) -> TuningPoint {
        let table = &*self.0;
        let exists = || table.disk.as_ref().is_some_and(DiskCache::exists);
        let is_bare = !*table.is_stocked.get_or_init(exists) && table.own.lock().is_empty();
        if is_bare && table.asked.is_none() {
            return TuningPoint::default();
        }
        let class = class();
        if let Some(asked) = &table.asked {
            asked.lock().push((class.clone(), products()));
        }
        self.get(&class)
    }
}
