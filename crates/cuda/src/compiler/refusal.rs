//! Turns the logs of failed compilations into one message about the user's mistake.

use super::unit::Unit;

/// The file, of NVRTC's or our making, in which the entry is named. It means nothing to a user.
pub(super) const NAME_MAP: &str = "__nv_name_map";

/// What NVRTC says when it meets host code or a host's header.
const HOST_SIGNS: [&str; 5] = [
    "open source file",
    "JIT mode",
    "host function",
    "__host__",
    "namespace \"std\"",
];

/// The messages in `log`, without those about the entry's name, warnings and statistics.
fn own_messages(log: &str) -> String {
    const NOISE: [&str; 4] = [
        "nvrtc: warning",
        "ptxas info",
        " bytes stack frame, ",
        " detected in the compilation of ",
    ];
    let is_telling = |line: &&str| !NOISE.iter().any(|noise| line.contains(noise));
    let text = log
        .lines()
        .filter(is_telling)
        .collect::<Vec<_>>()
        .join("\n");
    let is_own = |message: &&str| {
        let is_advice = message.contains("): warning") || message.starts_with("Remark:");
        !message.starts_with(NAME_MAP) && (!is_advice || message.contains("error"))
    };
    let messages: Vec<_> = text.split("\n\n").map(str::trim).filter(is_own).collect();
    messages.join("\n\n").trim().into()
}

/// Whether nothing is wrong but the name of the entry.
fn is_about_entry(log: &str) -> bool {
    log.contains(NAME_MAP) && !own_messages(log).contains("error")
}

fn is_about_host(log: &str) -> bool {
    HOST_SIGNS.iter().any(|sign| log.contains(sign))
}

/// Whether nvcc might accept what NVRTC refused with `log`. Both use the same assembler.
pub(super) fn is_worth_nvcc(log: &str) -> bool {
    !is_about_entry(log) && !log.contains("ptxas")
}

pub(super) fn explain(log: &str, unit: &Unit<'_>) -> String {
    if !is_about_entry(log) {
        return own_messages(log);
    }
    let mut message = format!("no kernel is called `{}`, or more than one is", unit.entry);
    if unit.entry.contains('<') {
        message += ", or its template takes other arguments";
    }
    if !unit.kernels.is_empty() {
        message += &format!("; {} has {}", unit.file, unit.kernels.join(", "));
    }
    message
}

/// Refuses a define that an included file replaces. Compilers only warn, and tuning would then time
/// one kernel under many names.
pub(super) fn check_defines(log: &str, defines: &[(String, String)]) -> Result<(), String> {
    for (name, _) in defines {
        let signs = [
            format!("redefinition of macro \"{name}\""),
            format!("\"{name}\" redefined"),
            format!("'{name}' redefined"),
        ];
        if let Some(line) = log
            .lines()
            .find(|line| signs.iter().any(|sign| line.contains(sign)))
        {
            return Err(format!(
                "{line}\nthe given value of {name} would be lost; put that `#define` inside `#ifndef {name}`"
            ));
        }
    }
    Ok(())
}

/// The message when NVRTC has refused, and nvcc is missing for the reason `absence`.
pub(super) fn without_nvcc(nvrtc: &str, absence: &str, unit: &Unit<'_>) -> String {
    let message = explain(nvrtc, unit);
    match is_about_host(nvrtc) {
        true => format!("{message}\n\nHost code and most headers need nvcc, but {absence}"),
        false => message,
    }
}

/// The message when both have refused. nvcc takes all that is valid, so its complaint is the true
/// one, unless it is about its own installation.
pub(super) fn of_both(nvrtc: &str, nvcc: &str, unit: &Unit<'_>) -> String {
    let first_error = |log: &str| {
        log.lines()
            .find(|line| line.contains("error"))
            .map(String::from)
    };
    // NVRTC quotes the line as it is written, and nvcc with its macros expanded.
    if first_error(nvrtc) == first_error(nvcc) && !is_about_host(nvrtc) {
        return explain(nvrtc, unit);
    }
    match nvcc.contains(&unit.file) || nvcc.contains("): error") || nvcc.contains("ptxas") {
        true => explain(nvcc, unit),
        false => format!(
            "{}\n\nnvcc, which takes host code too and needs a C++ compiler, failed as well:\n{nvcc}",
            explain(nvrtc, unit)
        ),
    }
}
