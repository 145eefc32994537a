//! The rule that names a kernel's limit from its figures. It touches no device.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Resources;
use super::units::{byte_rate, count, flop_rate, percent, time, times};

/// A kernel that reaches this share of a ceiling is held by that ceiling.
const NEAR_CEILING: f64 = 0.5;
/// From this share of the peak, operands evidently come from registers more than from memory.
const WELL_FED: f64 = 0.3;
/// From this share of a ceiling, little is left to gain.
const AT_CEILING: f64 = 0.75;
/// Starting a kernel takes a GPU a few microseconds, however fast the host enqueues it.
const SHORTEST_LAUNCH_S: f64 = 5e-6;
/// Fewer bytes than this are more often a small array or a call's frame than a spilled tile.
const FEWEST_SPILLED: u64 = 32;
/// A unit with fewer work items than this has nothing to run while they wait for memory.
const FEWEST_ITEMS_PER_UNIT: u64 = 128;
/// The fewest units assumed of a GPU whose API does not count them.
const ASSUMED_UNITS: u64 = 16;
/// Below this share of a unit's threads, latency shows.
const LOW_OCCUPANCY: f64 = 0.2;

/// What holds a kernel back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The work is over about as soon as it has been started.
    Launch,
    /// The kernel is at the bandwidth, and the copies to and from the device take far longer.
    Transfer,
    /// The bandwidth, or the way in which the kernel uses it.
    Memory,
    /// Arithmetic.
    Compute,
    /// Part of the device has nothing to do.
    TooFewGroups,
    /// Private variables do not fit in registers.
    Spills,
    /// The figures point to nothing.
    Unknown,
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Launch => "launch",
            Self::Transfer => "transfer",
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::TooFewGroups => "too few groups",
            Self::Spills => "spills",
            Self::Unknown => "unknown",
        })
    }
}

/// A limit with its reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The limit that the evidence points to.
    pub limit: Bottleneck,
    /// The figures that point there.
    pub evidence: String,
    /// The one thing to try next.
    pub next: String,
    /// Why the evidence is thin, if it is.
    pub caveat: Option<String>,
}

/// All that the rule looks at.
#[derive(Clone, Debug, Default)]
pub(super) struct Figures {
    pub is_gpu: bool,
    pub units: Option<u32>,
    pub subgroup_size: u32,
    pub kernel_s: f64,
    pub enqueue_s: f64,
    pub copies_s: f64,
    pub ours_s: Option<f64>,
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    pub peak: Option<f64>,
    pub bandwidth: Option<f64>,
    pub resources: Resources,
    /// Whether a larger size is allowed, and gives the launch more groups.
    pub grows_with_size: bool,
}

/// The limit, the evidence and the next thing to try.
type Finding = (Bottleneck, String, &'static str);

impl Figures {
    /// Takes the first rule that applies. A kernel near a ceiling is not blamed for its spills or
    /// its grid, since they evidently cost little.
    pub fn diagnose(&self) -> Diagnosis {
        let (limit, evidence, next) = (self.near_ceiling())
            .or_else(|| self.launch())
            .or_else(|| self.idle_units())
            .or_else(|| self.spills())
            .or_else(|| self.thin_groups())
            .unwrap_or_else(|| self.below_ceilings());
        let caveat = if !self.is_gpu {
            Some("this device is no GPU, so the limit and the advice may not hold on one")
        } else if self.resources.spill_bytes.is_none() && self.best_share() < WELL_FED {
            Some("this API does not report spills, so they cannot be ruled out")
        } else {
            None
        };
        Diagnosis {
            limit,
            evidence,
            next: next.into(),
            caveat: caveat.map(Into::into),
        }
    }

    fn of_peak(&self) -> Option<f64> {
        Some(self.flops? / self.kernel_s / self.peak?)
    }

    fn of_bandwidth(&self) -> Option<f64> {
        Some(self.bytes? / self.kernel_s / self.bandwidth?)
    }

    fn best_share(&self) -> f64 {
        (self.of_peak().unwrap_or(0.0)).max(self.of_bandwidth().unwrap_or(0.0))
    }

    /// The share of the peak, if arithmetic is the lower roof for this problem.
    fn compute_bound(&self) -> Option<f64> {
        self.of_peak().filter(|&share| share >= self.best_share())
    }

    /// How close the kernel comes to the lower roof.
    fn standing(&self) -> Option<String> {
        let (share, roof) = match self.compute_bound() {
            Some(share) => (share, format!("peak of {}", flop_rate(self.peak?))),
            None => {
                let roof = format!("bandwidth of {}", byte_rate(self.bandwidth?));
                (self.of_bandwidth()?, roof)
            }
        };
        Some(format!("it reaches {} of the {roof}", percent(share)))
    }

    fn near_ceiling(&self) -> Option<Finding> {
        let share = self.best_share();
        let standing = self.standing().filter(|_| share >= NEAR_CEILING)?;
        let is_level = self.ours_s.is_some_and(|ours| self.kernel_s <= 1.1 * ours);
        let is_done = share >= AT_CEILING || is_level;
        if self.compute_bound().is_some() {
            let next = match is_done {
                true => "little is left here: only less arithmetic or tensor cores gain much",
                false => "load the next tile while computing on this one, in vectors of four",
            };
            return Some((Bottleneck::Compute, standing, next));
        }
        if is_done && self.is_gpu && self.copies_s > 2.0 * self.kernel_s {
            let ratio = times(self.copies_s / self.kernel_s);
            let evidence = format!(
                "the kernel itself is held by memory ({standing}), and the copies take {ratio} \
                 as long"
            );
            let next = "keep the data on the device between kernels; the kernel has little to gain";
            return Some((Bottleneck::Transfer, evidence, next));
        }
        let next = match is_done {
            true => "move fewer bytes: fuse it with the kernel before or after it",
            false => "give each work item more to load at once, such as a vector of four",
        };
        Some((Bottleneck::Memory, standing, next))
    }

    fn launch(&self) -> Option<Finding> {
        // Off a GPU the host's threads do the work, so the time to enqueue may include it.
        let launch = match self.is_gpu {
            true => self
                .enqueue_s
                .clamp(SHORTEST_LAUNCH_S, 4.0 * SHORTEST_LAUNCH_S),
            false => 4.0 * SHORTEST_LAUNCH_S,
        };
        let (kernel, enqueue) = (time(self.kernel_s), time(self.enqueue_s));
        let evidence = format!(
            "the kernel takes {kernel}, about what any launch costs (enqueueing takes {enqueue})"
        );
        let next = match self.grows_with_size {
            true => {
                "replay a recording of many launches (`Device::record`, or a CUDA graph), or \
                     give each more work: a larger --size, or many small problems at once"
            }
            false => {
                "replay a recording of many launches (`Device::record`, or a CUDA graph), or \
                      give each more work: many small problems at once"
            }
        };
        (self.kernel_s <= 2.0 * launch).then_some((Bottleneck::Launch, evidence, next))
    }

    fn idle_units(&self) -> Option<Finding> {
        let Resources {
            groups, group_size, ..
        } = self.resources;
        let (units, named) = match self.units {
            Some(units) => (u64::from(units), count(units.into(), "compute unit")),
            None if self.is_gpu => (ASSUMED_UNITS, "a whole GPU".into()),
            None => return None,
        };
        let items = groups.saturating_mul(group_size);
        let is_starved = self.is_gpu && items < units * FEWEST_ITEMS_PER_UNIT;
        let (groups_named, items) = (count(groups, "group"), count(group_size, "work item"));
        let evidence = format!("{groups_named} of {items} cannot fill {named}");
        let next = match self.grows_with_size {
            true => "make more work items and groups: a smaller tile each, or a larger --size",
            false => "make more work items and groups: divide the work among them, and launch more",
        };
        (2 * groups <= units || is_starved).then_some((Bottleneck::TooFewGroups, evidence, next))
    }

    fn spills(&self) -> Option<Finding> {
        let bytes = (self.resources.spill_bytes).filter(|&bytes| bytes >= FEWEST_SPILLED)?;
        let mut evidence =
            format!("each work item keeps {bytes} bytes in memory, not in registers");
        evidence.extend(self.standing().map(|standing| format!(", and {standing}")));
        let next = "shrink each work item's tile, and index private arrays only in unrolled loops";
        Some((Bottleneck::Spills, evidence, next))
    }

    fn thin_groups(&self) -> Option<Finding> {
        let (size, lanes) = (self.resources.group_size, u64::from(self.subgroup_size));
        if self.is_gpu && 2 * size <= lanes {
            let items = count(size, "work item");
            let evidence = format!("a group of {items} leaves most of a warp's {lanes} lanes idle");
            let next = "use groups of 128 or 256 work items";
            return Some((self.limit_of_problem(), evidence, next));
        }
        let is_low = |&share: &f64| share < LOW_OCCUPANCY && self.best_share() < WELL_FED;
        let share = percent(self.resources.occupancy.filter(is_low)?);
        let evidence = format!("the groups that fit on a unit at once use {share} of its threads");
        let next = "use less local memory or fewer registers per group, so that more of them fit";
        Some((Bottleneck::TooFewGroups, evidence, next))
    }

    fn limit_of_problem(&self) -> Bottleneck {
        match self.compute_bound() {
            Some(_) => Bottleneck::Compute,
            None => Bottleneck::Memory,
        }
    }

    /// With the device full and nothing spilled, what remains is the way to the operands.
    fn below_ceilings(&self) -> Finding {
        let Some(standing) = self.standing() else {
            let evidence = "no rate can be set beside a ceiling".into();
            let next = match self.flops.or(self.bytes) {
                None => "give the counts of operations and bytes (--flops, --bytes)",
                Some(_) => "run the check again, since the device's ceilings were not measured",
            };
            return (Bottleneck::Unknown, evidence, next);
        };
        let coalesce = "have neighbouring work items (axis 0) touch neighbouring addresses";
        let Some(share) = self.compute_bound() else {
            let evidence = format!("the problem is bound by memory, yet {standing}");
            let next = match (self.best_share() < WELL_FED, self.grows_with_size) {
                (true, _) => coalesce,
                (_, true) => "give each work item more to load at once, or try a larger --size",
                (_, false) => "give each work item more to load at once, such as a vector of four",
            };
            return (Bottleneck::Memory, evidence, next);
        };
        if share >= WELL_FED {
            let evidence = format!("{standing}; loads and barriers take the remaining cycles");
            let next = "do more arithmetic per load: a larger tile per work item, vector loads";
            return (Bottleneck::Compute, evidence, next);
        }
        let evidence = format!(
            "the problem is bound by arithmetic, yet {standing}, which points to waiting for \
             operands that are loaded again and again"
        );
        // Two coalesced loads from cache for each multiply-add give a GPU 3 to 10% of its peak.
        let next = match self.resources.local_bytes {
            _ if self.is_gpu && share < 0.025 => coalesce,
            Some(0) => "share tiles of the inputs through local memory",
            Some(_) => "compute several outputs per work item, such as 4 by 4, in registers",
            None => "reuse each load: tiles in local memory, and 4 by 4 outputs per work item",
        };
        (Bottleneck::Memory, evidence, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A GPU of 132 units, 50 TFLOP/s and 3 TB/s, with work of these counts that takes `kernel_s`.
    fn gpu(flops: f64, bytes: f64, kernel_s: f64, change: fn(&mut Figures)) -> Figures {
        let mut figures = Figures {
            is_gpu: true,
            units: Some(132),
            subgroup_size: 32,
            kernel_s,
            enqueue_s: 3e-6,
            copies_s: bytes / 1e10,
            ours_s: None,
            grows_with_size: true,
            flops: Some(flops),
            bytes: Some(bytes),
            peak: Some(5e13),
            bandwidth: Some(3e12),
            resources: Resources {
                groups: 4096,
                group_size: 256,
                spill_bytes: Some(0),
                local_bytes: Some(0),
                ..Resources::default()
            },
        };
        change(&mut figures);
        figures
    }

    #[test]
    fn the_usual_kernels_get_their_limit_and_advice() {
        use Bottleneck::*;
        let matmul = |share: f64, change| gpu(2e9, 1.2e7, 2e9 / 5e13 / share, change);
        let saxpy = |share: f64, change| gpu(6.7e7, 4e8, 4e8 / 3e12 / share, change);
        let spill: fn(&mut Figures) = |it| it.resources.spill_bytes = Some(512);
        let tile: fn(&mut Figures) = |it| it.resources.local_bytes = Some(8192);
        let four: fn(&mut Figures) = |it| it.resources.groups = 4;
        let crowd: fn(&mut Figures) = |it| it.resources.occupancy = Some(0.06);
        let single: fn(&mut Figures) =
            |it| (it.resources.groups, it.resources.group_size) = (1 << 20, 1);
        let uncounted: fn(&mut Figures) = |it| (it.flops, it.bytes) = (None, None);
        let cases = [
            (matmul(0.05, |_| ()), Memory, "local memory"),
            (matmul(0.01, |_| ()), Memory, "neighbouring"),
            (matmul(0.15, tile), Memory, "several outputs"),
            (matmul(0.4, tile), Compute, "larger tile"),
            (matmul(0.85, spill), Compute, "little is left"),
            (matmul(0.08, spill), Spills, "shrink"),
            (matmul(0.01, four), TooFewGroups, "more work items"),
            (matmul(0.05, crowd), TooFewGroups, "less local memory"),
            (matmul(0.002, single), Compute, "128 or 256"),
            (matmul(0.05, uncounted), Unknown, "--flops"),
            (saxpy(0.9, |_| ()), Transfer, "keep the data"),
            (saxpy(0.9, |it| it.copies_s = 0.0), Memory, "fewer bytes"),
            (saxpy(0.6, |_| ()), Memory, "vector of four"),
            (saxpy(0.1, |_| ()), Memory, "neighbouring"),
            (gpu(2e3, 1.2e4, 4e-6, four), Launch, "replay"),
        ];
        for (figures, limit, advice) in cases {
            let found = figures.diagnose();
            assert_eq!((found.limit, &found.caveat), (limit, &None), "{figures:?}");
            assert!(found.next.contains(advice), "{found:?} for {figures:?}");
        }
    }

    #[test]
    fn a_larger_size_is_advised_only_where_the_grid_grows_with_it() {
        let cases = [
            gpu(2e3, 1.2e4, 4e-6, |_| ()),
            gpu(2e9, 1.2e7, 1.0, |it| it.resources.groups = 1),
            gpu(6.7e7, 4e8, 4e8 / 3e12 / 0.4, |_| ()),
        ];
        for mut figures in cases {
            assert!(figures.diagnose().next.contains("--size"), "{figures:?}");
            figures.grows_with_size = false;
            assert!(!figures.diagnose().next.contains("--size"), "{figures:?}");
        }
    }

    #[test]
    fn a_group_is_thin_by_the_subgroups_of_its_device() {
        let mut figures = gpu(2e9, 1.2e7, 1e-3, |it| it.resources.group_size = 32);
        assert!(!figures.diagnose().evidence.contains("lanes idle"));
        figures.subgroup_size = 64;
        assert!(figures.diagnose().evidence.contains("64 lanes idle"));
    }

    #[test]
    fn thin_evidence_is_admitted() {
        let caveat = |change| gpu(2e9, 1.2e7, 1e-3, change).diagnose().caveat.unwrap();
        assert!(caveat(|it| it.is_gpu = false).contains("no GPU"));
        assert!(caveat(|it| it.resources.spill_bytes = None).contains("spills"));
    }
}
