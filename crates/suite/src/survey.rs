//! Finds devices and resolves selectors, with each backend's driver in a process of its own.

use std::thread;
use std::time::Duration;

use crosskern_report::{Device, Driver};

use crate::protocol::{Discovered, Listed, Matches, Program, Request};
use crate::{Failure, Launcher};

pub(crate) const BACKENDS: [&str; 4] = ["cpu", "cuda", "opencl", "wgpu"];
/// A driver that has to wake several cards can take many seconds to list them.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long another program may take to give its first answer.
const GREETING: Duration = Duration::from_secs(20);

/// What one backend has.
#[derive(Clone, Debug)]
pub struct Found {
    /// The backend's name.
    pub backend: &'static str,
    /// Its devices, or the cause and the cure of their absence.
    pub devices: Result<Vec<Listed>, String>,
}

/// The backends that some selectors concern, and the devices that they name.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The backends that were asked.
    pub backends: Vec<Found>,
    /// The devices named, each once, in the order of the selectors.
    pub selected: Vec<Listed>,
    /// Whether every selector asked for particular devices, and none for whatever there is.
    particular: bool,
}

impl Survey {
    /// Every backend's devices.
    pub fn everything(launcher: &Launcher) -> Vec<Found> {
        let found = discover(launcher, &BACKENDS, &[]);
        found.into_iter().map(|(found, _)| found).collect()
    }

    /// Resolves `selectors`; with none, the one in `CROSSKERN_DEVICE`, or else `all`.
    ///
    /// A selector that names no device is an error, and no driver is loaded that none concerns.
    pub fn select(launcher: &Launcher, selectors: &[String]) -> Result<Self, Failure> {
        Self::resolve(launcher, &plain_selectors(selectors, "all")?, &BACKENDS)
    }

    /// The same among the devices of `backend`, which takes a user's kernel. The default is its best.
    pub(crate) fn for_kernel(
        launcher: &Launcher,
        selectors: &[String],
        backend: &'static str,
    ) -> Result<Self, Failure> {
        let all = plain_selectors(selectors, backend)?;
        let mut own = all.clone();
        own.retain(|selector| is_group(selector) || head(selector) == backend);
        if own.is_empty() {
            return Err(Failure::Unavailable(format!(
                "`{}` names no device that takes this kernel's language; use --device {backend}",
                all.join("`, `")
            )));
        }
        Self::resolve(launcher, &own, &[backend])
    }

    fn resolve(
        launcher: &Launcher,
        selectors: &[String],
        among: &[&'static str],
    ) -> Result<Self, Failure> {
        let concerned = |name: &&str| selectors.iter().any(|s| is_group(s) || head(s) == *name);
        let backends: Vec<_> = among.iter().copied().filter(concerned).collect();
        let (backends, matches): (Vec<_>, Vec<_>) =
            discover(launcher, &backends, selectors).into_iter().unzip();
        let matches: Matches = matches.into_iter().flatten().collect();

        let listed = backends.iter().flat_map(|b| b.devices.iter().flatten());
        let mut selected: Vec<Listed> = Vec::new();
        for selector in selectors {
            let ids = matches.get(selector).cloned().transpose()?;
            let named = |device: &&Listed| match &ids {
                Some(ids) => ids.contains(&device.record.id),
                None => selector == "all" || device.is_gpu(),
            };
            let named: Vec<_> = listed.clone().filter(named).collect();
            if named.is_empty() {
                return Err(nothing_matches(selector, &backends));
            }
            for device in named {
                if selected.iter().all(|old| old.record.id != device.record.id) {
                    selected.push(device.clone());
                }
            }
        }
        Ok(Self {
            backends,
            selected,
            particular: selectors.iter().all(|selector| selector != "all"),
        })
    }

    /// Why each backend that has no device has none, with the cure.
    pub fn absences(&self) -> impl Iterator<Item = &str> {
        let reasons = self.backends.iter().map(|b| b.devices.as_ref().err());
        reasons.flatten().map(String::as_str)
    }

    /// A device that does not open is unavailable if it was asked for, and else one failure among
    /// the results.
    pub(crate) fn blame(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Unavailable(reason) if !self.particular => Failure::Failed(reason),
            other => other,
        }
    }
}

pub(crate) fn drivers(backends: &[Found]) -> Vec<Driver> {
    let driver = |found: &Found| {
        let devices = found.devices.iter().flatten();
        let mut versions: Vec<_> = devices.map(|d| d.record.driver.clone()).collect();
        versions.retain(|version| !version.is_empty());
        versions.sort();
        versions.dedup();
        Driver {
            backend: found.backend.into(),
            versions,
            unavailable: found.devices.as_ref().err().cloned(),
        }
    };
    backends.iter().map(driver).collect()
}

/// What another build says of itself and of its devices.
pub(crate) struct Foreign {
    pub found: Vec<Found>,
    pub program: Program,
}

/// Asks another build for the devices of the backends that `devices` belong to.
pub(crate) fn foreign(launcher: &Launcher, devices: &[Device]) -> Result<Foreign, Failure> {
    // This backend has no driver to blame, so a failure here is the program's.
    let [cpu, others @ ..] = BACKENDS;
    let request = Request::Discover {
        backend: cpu.into(),
        selectors: Vec::new(),
    };
    let child = launcher.start();
    let reply = child.and_then(|mut child| child.ask(&request, GREETING, &mut |_| {}));
    let greeting: Discovered = reply.map_err(|death| {
        Failure::Usage(format!(
            "{} does not answer as crosskern does: {death}; \
             --against takes a build of crosskern, or a script that passes its arguments to one; \
             for a git revision, run `cargo xtask bench --against REV` in a clone",
            launcher.program().display()
        ))
    })?;
    let is_used = |backend: &&str| devices.iter().any(|device| device.backend == *backend);
    let others: Vec<_> = others.into_iter().filter(is_used).collect();
    let mut found = Vec::from_iter(is_used(&cpu).then_some(Found {
        backend: cpu,
        devices: greeting.devices,
    }));
    found.extend(discover(launcher, &others, &[]).into_iter().map(|it| it.0));
    Ok(Foreign {
        found,
        program: greeting.program,
    })
}

/// `selectors`, or else the one in `CROSSKERN_DEVICE` or `default`, if all are well formed.
fn plain_selectors(selectors: &[String], default: &str) -> Result<Vec<String>, Failure> {
    let set = std::env::var_os("CROSSKERN_DEVICE").filter(|value| !value.is_empty());
    let default = [set.map_or(default.into(), |value| value.to_string_lossy().into())];
    let selectors = match selectors {
        [] => &default,
        given => given,
    };
    let tidy = |selector: &String| selector.trim().to_lowercase();
    let selectors: Vec<_> = selectors.iter().map(tidy).collect();
    for selector in &selectors {
        if !is_group(selector) && !BACKENDS.contains(&head(selector)) {
            // This loads no driver, and its error lists the valid selectors.
            crosskern::Device::select(selector)?;
        }
    }
    Ok(selectors)
}

fn is_group(selector: &str) -> bool {
    matches!(selector, "all" | "gpu")
}

fn head(selector: &str) -> &str {
    selector.split_once(':').map_or(selector, |(head, _)| head)
}

fn discover(
    launcher: &Launcher,
    backends: &[&'static str],
    selectors: &[String],
) -> Vec<(Found, Matches)> {
    let ask = |backend: &'static str| {
        let own = selectors.iter().filter(|s| head(s) == backend).cloned();
        let request = Request::Discover {
            backend: backend.into(),
            selectors: own.clone().collect(),
        };
        let child = launcher.start();
        let reply = child.and_then(|mut child| child.ask(&request, PATIENCE, &mut |_| {}));
        let (devices, matches) = match reply {
            Ok(Discovered {
                devices, matches, ..
            }) => (devices, matches),
            Err(death) => {
                let reason = format!(
                    "{backend} is unavailable: while its driver listed devices, {death}; \
                     update or remove that driver"
                );
                let failure = Failure::Unavailable(reason.clone());
                (
                    Err(reason),
                    own.map(|s| (s, Err(failure.clone()))).collect(),
                )
            }
        };
        (Found { backend, devices }, matches)
    };
    thread::scope(|scope| {
        let spawn = |&backend| scope.spawn(move || ask(backend));
        let threads: Vec<_> = backends.iter().map(spawn).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn nothing_matches(selector: &str, backends: &[Found]) -> Failure {
    let mut message = format!("no device on this machine matches `{selector}`:");
    for Found { backend, devices } in backends {
        message += &match devices {
            Ok(devices) => {
                let names: Vec<_> = devices.iter().map(|d| d.record.name.as_str()).collect();
                format!("\n  {backend} has only {}", names.join(", "))
            }
            Err(reason) => format!("\n  {reason}"),
        };
    }
    Failure::Unavailable(message)
}
