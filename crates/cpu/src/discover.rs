//! Describes the host's processor.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs, thread};

use crosskern_core::{DeviceInfo, DeviceKind, Language};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::quota;

/// The name of the backend.
pub(crate) const NAME: &str = "cpu";
/// Where Linux describes the caches. Elsewhere their sizes stay unknown.
const TOPOLOGY: &str = "/sys/devices/system/cpu";
/// Far more than any cache, so that no kernel's blocking is bound by it.
const SCRATCH_BYTES: u64 = 1 << 30;

pub(crate) fn processor() -> DeviceInfo {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok();
    let system = system.as_ref();
    let first = system.and_then(|system| system.cpus().first());
    let name = match first.map_or("", |cpu| cpu.brand().trim()) {
        "" => format!("{} processor", env::consts::ARCH),
        brand => brand.into(),
    };
    let threads = threads(env::var("RAYON_NUM_THREADS").ok().as_deref());
    let is_linux = cfg!(any(target_os = "linux", target_os = "android"));
    let caches = match is_linux {
        true => caches(Path::new(TOPOLOGY)),
        false => Caches::new(),
    };

    let mut info = DeviceInfo::new(NAME, 0, name, Language::Rust);
    info.vendor = first.map_or("", |cpu| cpu.vendor_id()).into();
    info.driver = format!("rayon, {threads} threads");
    info.identity = format!("{} {}", env::consts::ARCH, info.name);
    info.architecture = Some(env::consts::ARCH.into());
    info.kind = DeviceKind::Cpu;
    info.compute_units = Some(threads as u32);
    info.cache_bytes = last_level_bytes(&caches);
    info.unit_cache_bytes = second_level_share(&caches);
    info.has_f64 = true;

    let allowed = is_linux.then(quota::memory_bytes).flatten();
    let known = allowed.into_iter().chain(system.map(System::total_memory));
    let addressable = isize::MAX as u64;
    let memory = known.filter(|&bytes| bytes > 0).fold(addressable, u64::min);
    let limits = &mut info.limits;
    limits.memory_bytes = memory;
    limits.buffer_bytes = memory;
    limits.binding_bytes = memory;
    limits.binding_alignment = 1;
    limits.local_bytes = SCRATCH_BYTES;
    limits.workgroup_size = 1;
    limits.workgroup_axes = [1; 3];
    // Their product fits in 64 bits.
    limits.groups = [u32::MAX, 65_535, 65_535];
    info
}

/// Rayon's own rule: a positive setting, or else what affinity and quotas leave to the process.
fn threads(setting: Option<&str>) -> usize {
    let asked = setting.and_then(|text| text.parse().ok());
    let available = || thread::available_parallelism().ok();
    let threads = asked.or_else(available).map_or(1, usize::from);
    threads.min(rayon::max_num_threads())
}

/// The size of each data cache and the number of threads on it, by level and list of threads.
type Caches = BTreeMap<(u8, String), (u64, u64)>;

fn caches(topology: &Path) -> Caches {
    let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |folder: &Path| {
        let read = |file| fs::read_to_string(folder.join(file)).ok();
        let level = read("level")?.trim().parse().ok()?;
        let kib: u64 = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        let key = (level, read("shared_cpu_list")?);
        // A virtual machine may list a cache and give it no size.
        (read("type")?.trim() != "Instruction" && kib > 0).then_some((key, kib << 10))
    };
    let mut caches = Caches::new();
    for entry in children(topology).flat_map(|cpu| children(&cpu.path().join("cache"))) {
        if let Some((key, bytes)) = describe(&entry.path()) {
            caches.entry(key).or_insert((bytes, 0)).1 += 1;
        }
    }
    caches
}

fn of_level(caches: &Caches, level: u8) -> impl Iterator<Item = (u64, u64)> {
    let found = caches.iter().filter(move |(key, _)| key.0 == level);
    found.map(|(_, cache)| *cache)
}

/// All caches of the last level together, since a launch's threads may be on any of them.
fn last_level_bytes(caches: &Caches) -> Option<u64> {
    let (level, _) = caches.keys().next_back()?;
    Some(of_level(caches, *level).map(|(bytes, _)| bytes).sum())
}

fn second_level_share(caches: &Caches) -> Option<u64> {
    let shares = of_level(caches, 2).map(|(bytes, threads)| bytes / threads);
    shares.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_positive_setting_overrides_the_thread_count() {
        assert_eq!(threads(Some("37")), 37);
        for unusable in ["0", "-1", "many", ""] {
            assert_eq!(threads(Some(unusable)), threads(None));
        }
    }

    #[test]
    fn shared_caches_count_once() {
        let topology = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let levels = [
                ("Instruction", 2, "64K", cpu),
                ("Unified", 2, "1024K", cpu / 2),
                ("Unified", 3, "32768K", cpu / 4),
                ("Unified", 4, "0K", 0),
            ];
            for (index, (kind, level, size, owner)) in levels.into_iter().enumerate() {
                let folder = topology.path().join(format!("cpu{cpu}/cache/index{index}"));
                fs::create_dir_all(&folder).unwrap();
                let write = |file, text: &dyn ToString| {
                    fs::write(folder.join(file), text.to_string() + "\n").unwrap();
                };
                write("type", &kind);
                write("level", &level);
                write("size", &size);
                write("shared_cpu_list", &owner);
            }
        }
        let found = caches(topology.path());
        assert_eq!(last_level_bytes(&found), Some(64 << 20));
        assert_eq!(second_level_share(&found), Some(512 << 10));
        assert_eq!(
            last_level_bytes(&caches(&topology.path().join("none"))),
            None
        );
    }
}
