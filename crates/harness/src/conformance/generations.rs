//! The sessions that force each generation of kernels for tensor cores.

use crosskern_core::{DType, MatrixInstruction, Plan, Precision};
use crosskern_ops::TensorCores;

use super::session::{Check, Session, Stop};

/// The start of the names of each generation's candidates.
const GENERATIONS: [(TensorCores, &str); 3] = [
    (TensorCores::Mma, "mma-"),
    (TensorCores::Mma, "cooperative-"),
    (TensorCores::Wgmma, "hopper-"),
];

pub(super) fn generation(name: &str) -> TensorCores {
    let known = GENERATIONS.iter().find(|it| name.starts_with(it.1));
    known.map_or(TensorCores::Off, |it| it.0)
}

pub(super) fn forced<'a>(s: &'a Session<'_>) -> &'a str {
    s.planner.settings().candidate.as_deref().unwrap_or("")
}

/// The planner's own choice, and then each candidate for tensor cores.
pub(super) fn contenders<'s>(s: &Session<'s>) -> Check<Vec<Session<'s>>> {
    let mut sessions = s.candidates()?;
    sessions.retain(|s| generation(forced(s)) != TensorCores::Off);
    if s.mode().precision() == Precision::F64Split {
        // The others have the cases of `f64`.
        sessions.retain(|s| forced(s).ends_with("-residues"));
    }
    if sessions.is_empty() && (!s.info().kind.is_gpu() || s.dtype == DType::F64) {
        let why = format!("no kernel for {} uses tensor cores here", s.mode());
        return Err(Stop::Skipped(why));
    }
    sessions.insert(0, s.with(|_| ())?);
    Ok(sessions)
}

/// Whether splits of a sum can meet in clusters of every size, as they can on most of a Hopper card.
pub(super) fn has_clusters(s: &Session<'_>) -> bool {
    let (info, settings) = (s.info(), s.planner.settings());
    let unit = (info.capabilities).matrix_unit(MatrixInstruction::Wgmma, DType::F16);
    let has_room = info.compute_units >= Some(100) && info.limits.submission_time().is_none();
    unit.is_some() && has_room && settings.tensor_cores >= TensorCores::Wgmma
}

/// Whether a kernel of `plan` joins its splits in a cluster.
pub(super) fn is_clustered(plan: &Plan) -> bool {
    let mut defines = plan.steps.iter().flat_map(|step| step.source.defines());
    defines.any(|(name, value)| name == "JOIN" && value != "1")
}

/// The same session with the kernels of the generation before Hopper.
pub(super) fn without_wgmma<'s>(s: &Session<'s>) -> Check<Session<'s>> {
    Ok(s.with(|it| it.tensor_cores = it.tensor_cores.min(TensorCores::Mma))?)
}
