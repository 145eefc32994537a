//! Which row of the old run is which of the new.

use std::collections::{HashMap, HashSet, VecDeque};

use super::devices::{Basis, Counterparts};
use super::{CompareError, CompareOptions};
use crate::{Device, Measurement, Origin, Row, Run};

/// A row in the runs that have it.
pub struct Pair<'a> {
    pub devices: &'a Counterparts,
    pub old: Option<&'a Row>,
    pub new: Option<&'a Row>,
}

impl<'a> Pair<'a> {
    /// Whether a study chose other sizes in the two runs.
    pub fn is_resized(&self) -> bool {
        let rows = self.old.zip(self.new);
        rows.is_some_and(|(old, new)| old.workload != new.workload)
    }

    /// The two measurements, if they are of the same work.
    pub fn measurements(&self) -> Option<(&'a Measurement, &'a Measurement)> {
        let both = (self.old?.measurement()?, self.new?.measurement()?);
        (!self.is_resized()).then_some(both)
    }
}

/// The rows of a run that take part, by device.
pub struct Side<'a> {
    run: &'a Run,
    rows: HashMap<&'a str, Vec<&'a Row>>,
}

impl<'a> Side<'a> {
    pub fn of(
        run: &'a Run,
        side: &'static str,
        options: &CompareOptions,
    ) -> Result<Self, CompareError> {
        let (mut rows, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for row in run.results.iter() {
            let repeated = (!seen.insert(row.key())).then_some("more than one entry");
            if let Some(fault) = repeated.or_else(|| fault(row)) {
                let row = format!("{} on {} ({})", row.workload, row.device, row.variant);
                let row = row.replace(char::is_control, " ");
                return Err(CompareError::Row { row, side, fault });
            }
            if !(options.ignore_peers && row.is_peer()) {
                rows.entry(row.device.as_str()).or_default().push(row);
            }
        }
        Ok(Self { run, rows })
    }

    fn on(&self, device: Option<&Device>) -> &[&'a Row] {
        let rows = device.and_then(|device| self.rows.get(device.id.as_str()));
        rows.map_or(&[], Vec::as_slice)
    }

    fn sizes(&self, device: Option<&Device>, study: &str) -> Option<&[usize]> {
        let (device, mut studies) = (device?, self.run.studies.iter());
        let found = studies.find(|it| it.name == study && it.device == device.id);
        found.map(|it| it.sizes.as_slice())
    }
}

fn fault(row: &Row) -> Option<&'static str> {
    let is_amount = |value: &f64| value.is_finite() && *value >= 0.0;
    if !row.tags.threshold.iter().all(is_amount) {
        return Some("a negative threshold");
    }
    let it = row.measurement()?;
    if !(it
        .samples_s
        .iter()
        .chain([&it.median_s])
        .chain(&it.rel_error))
    .all(is_amount)
    {
        return Some("a time or an error that is negative or not finite");
    }
    let rounds = it.sample_rounds.len();
    (rounds != 0 && rounds != it.samples_s.len())
        .then_some("different numbers of samples_s and sample_rounds")
}

fn name(row: &Row) -> (&str, &str) {
    (&row.workload, &row.variant)
}

/// What a study's row is called whatever its sizes.
fn role(row: &Row) -> Option<(&str, &str)> {
    Some((row.tags.study.as_deref()?, &row.variant))
}

/// Pairs the rows of one device.
pub fn pair<'a>(old: &Side<'a>, new: &Side<'a>, devices: &'a Counterparts) -> Vec<Pair<'a>> {
    let (old_device, new_device) = (devices.old.as_ref(), devices.new.as_ref());
    let (olds, news) = (old.on(old_device), new.on(new_device));
    let old_names: HashSet<_> = olds.iter().map(|row| name(row)).collect();
    let mut free: HashMap<_, _> = news.iter().map(|&row| (name(row), row)).collect();
    let mut understudies = HashMap::<_, VecDeque<_>>::new();
    for &row in news {
        if let Some(role) = role(row) {
            let unmatched = (!old_names.contains(&name(row))).then_some(row);
            understudies.entry(role).or_default().extend(unmatched);
        }
    }
    let mut pairs = Vec::new();
    let mut add = |old, new| pairs.push(Pair { devices, old, new });
    for &row in olds {
        let mut partner = free.remove(&name(row));
        if partner.is_none()
            && let Some(role) = role(row)
            && let Some(others) = understudies.get_mut(&role)
        {
            partner = others.pop_front().and_then(|it| free.remove(&name(it)));
            // A study that ran at fewer sizes has lost nothing.
            if partner.is_none() && old.sizes(old_device, role.0) != new.sizes(new_device, role.0) {
                continue;
            }
        }
        add(Some(row), partner);
    }
    for &row in news.iter().filter(|row| free.contains_key(&name(row))) {
        add(None, Some(row));
    }
    if devices.basis == Basis::Choice {
        // Two devices have different peers and kernels, and that is no loss.
        let offered: HashSet<_> = news.iter().map(|row| &row.variant).collect();
        let is_foreign = |row: &Row| {
            let is_common = matches!(row.origin(), Origin::Tuned | Origin::Other(_));
            !is_common && !offered.contains(&row.variant)
        };
        pairs.retain(|pair| !pair.old.is_some_and(is_foreign));
    }
    pairs
}
