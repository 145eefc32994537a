//! What `mpirun` and `srun` tell a process of its place in a job.

use std::str::FromStr;

use crosskern::{Device, Error};

/// The variables for a rank and for the number of ranks: of Open MPI, of MPICH and Intel MPI, and of Slurm. An MPI launcher
/// comes first, since it may run inside a Slurm job whose own variables its ranks inherit.
const RANKS: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];
/// Those for the rank among the processes of one machine.
const LOCAL_RANKS: [&str; 3] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
];

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse().ok()
}

/// One of several equal shares of an einsum's slices, written `I/N`. `auto` stands for the launcher's rank and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slices {
    pub(super) index: u64,
    pub(super) count: u64,
}

impl Slices {
    fn new(index: u64, count: u64) -> Result<Self, String> {
        match index < count {
            true => Ok(Self { index, count }),
            false => Err(format!(
                "there is no share {index} of {count}; shares count from 0"
            )),
        }
    }

    /// The ranks of the launcher that has started this process. A Slurm script has the last pair of variables too.
    pub(super) fn ranks() -> u64 {
        RANKS[..3]
            .iter()
            .find_map(|[rank, size]| number(rank).and(number(size)))
            .unwrap_or(1)
    }

    fn of_launcher() -> Result<Self, String> {
        let given = RANKS
            .iter()
            .find_map(|[rank, size]| number(rank).zip(number(size)));
        let (index, count) = given
            .ok_or("no launcher has set a rank; start this with mpirun or srun, or give I/N")?;
        Self::new(index, count)
    }
}

impl FromStr for Slices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "auto" {
            return Self::of_launcher();
        }
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) =
            numbers.ok_or("give a share such as 0/4, or auto under mpirun or srun")?;
        Self::new(index, count)
    }
}

/// The ranks of one machine take its devices of the same model as `best` in turn.
pub(super) fn own_device(best: Device) -> Result<Device, Error> {
    let Some(rank) = LOCAL_RANKS
        .into_iter()
        .find_map(number)
        .filter(|_| best.info().kind.is_gpu())
    else {
        return Ok(best);
    };
    let mut twins = Device::select(&format!("{}:{}", best.info().backend, best.info().name))?;
    twins.retain(|it| it.name == best.info().name);
    match twins
        .get(rank as usize % twins.len().max(1))
        .filter(|own| own.id() != best.info().id())
    {
        Some(own) => Device::from_info(own),
        None => Ok(best),
    }
}
