//! Names for devices that hold across the runs of a fleet.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{Device, Run};

/// One device of one machine. The last part tells apart those of one run that share an identity.
type Key = (String, String, String, usize);

fn keys(run: &Run) -> impl Iterator<Item = (Key, &Device)> {
    run.devices.iter().enumerate().map(|(at, device)| {
        let identity = match device.identity.as_str() {
            "" => &device.id,
            identity => identity,
        };
        let twin = |other: &&Device| {
            !other.identity.is_empty()
                && (&other.backend, &other.identity) == (&device.backend, &device.identity)
        };
        let twins = run.devices[..at].iter().filter(twin).count();
        let (host, backend) = (run.machine.hostname.clone(), device.backend.clone());
        ((host, backend, identity.to_owned(), twins), device)
    })
}

/// What tells each of `devices` from the others: the first trait in which they all differ.
fn differences(devices: &[&Device]) -> Vec<String> {
    const SHORT_IDENTITY: usize = 12;
    let traits: [fn(&Device) -> String; 5] = [
        |it| it.name.clone(),
        |it| {
            it.pci_address
                .iter()
                .map(|it| format!("PCI {it}"))
                .collect()
        },
        |it| it.identity.chars().take(SHORT_IDENTITY).collect(),
        |it| it.identity.clone(),
        |it| it.driver.clone(),
    ];
    let mut all = traits
        .into_iter()
        .map(|of| Vec::from_iter(devices.iter().map(|it| of(it))));
    let is_telling = |texts: &Vec<String>| {
        HashSet::<_>::from_iter(texts.iter().filter(|it| !it.is_empty())).len() == devices.len()
    };
    let numbers = || {
        (1..=devices.len())
            .map(|nth| format!("card {nth}"))
            .collect()
    };
    all.find(is_telling).unwrap_or_else(numbers)
}

/// Replaces each device id in `runs`, which are oldest first, by the device's label.
pub fn apply(runs: &mut [Run]) {
    let hosts: HashSet<_> = runs.iter().map(|run| &run.machine.hostname).collect();
    let (mut namesakes, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    // A device is known by the id that it had last.
    for (key, device) in runs
        .iter()
        .rev()
        .flat_map(keys)
        .filter(|it| seen.insert(it.0.clone()))
    {
        let plain = match key.0.as_str() {
            host if hosts.len() > 1 && !host.is_empty() => format!("{}@{host}", device.id),
            _ => device.id.clone(),
        };
        namesakes.entry(plain).or_default().push((key, device));
    }
    let mut taken = HashSet::<_>::from_iter(namesakes.keys().cloned());
    let mut labels = HashMap::new();
    for (plain, all) in namesakes {
        let (keys, devices): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        for (key, difference) in keys.into_iter().zip(differences(&devices)) {
            let mut label = plain.clone();
            while devices.len() > 1 && !taken.insert(label.clone()) {
                label += &format!(" ({difference})");
            }
            labels.insert(key, label);
        }
    }
    for run in runs {
        let renamed: HashMap<_, _> = keys(run)
            .map(|(key, device)| (device.id.clone(), &labels[&key]))
            .collect();
        let ids = (run.devices.iter_mut().map(|device| &mut device.id))
            .chain(run.results.iter_mut().map(|row| &mut row.device))
            .chain(run.studies.iter_mut().map(|study| &mut study.device));
        for id in ids {
            if let Some(label) = renamed.get(id) {
                id.clone_from(label);
            }
        }
    }
}
