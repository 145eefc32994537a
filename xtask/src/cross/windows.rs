//! Links for Windows without Microsoft's SDK, and runs the result under Wine.
//!
//! The target is the MSVC one that users build. MinGW supplies its start-up code and import libraries.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::Cross;

const TARGET: &str = "x86_64-pc-windows-msvc";
const PREFIX: &str = "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC";
const GCC: &str = "x86_64-w64-mingw32-gcc";
const MINGW: &str = "/usr/x86_64-w64-mingw32/lib";
/// The import libraries that the standard library and the dependencies name.
const IMPORTS: [&str; 8] = [
    "kernel32", "ntdll", "userenv", "ws2_32", "dbghelp", "advapi32", "credui", "secur32",
];
/// Two symbols of Microsoft's runtime that must exist, and are never read.
const MARKERS: &str = ".data\n.globl _fltused, \"??_7type_info@@6B@\"\n\
                       _fltused:\n\"??_7type_info@@6B@\": .quad 0\n";
/// The standard library's source of random bytes, which Wine 8 lacks.
const RANDOM: &str = "unsigned char SystemFunction036(void *, unsigned long);\n\
                      int ProcessPrng(void *to, unsigned long long n) { return SystemFunction036(to, n); }";

/// An X server without a screen. Wine offers Vulkan and Direct3D only with one.
struct Screen(Child);

impl Screen {
    /// The server, and its name.
    fn start() -> Result<(Self, String)> {
        let mut server = Command::new("Xvfb");
        server.args(["-displayfd", "1", "-nolisten", "tcp"]);
        let mut screen = Self(server.stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(screen.0.stdout.take().context("no pipe")?).lines();
        let number = lines.next().context("Xvfb did not start")??;
        Ok((screen, format!(":{number}")))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(super) fn run(cross: &Cross<'_>) -> Result<()> {
    let (shell, home) = (&cross.workspace.shell, cross.folder().join("wine"));
    shell.create_dir(&home)?;
    let (_screen, display) = Screen::start()?;
    let _variables = [
        shell.push_env("DISPLAY", display),
        shell.push_env(format!("{PREFIX}_LINKER"), "lld-link-19"),
        shell.push_env(format!("{PREFIX}_RUNNER"), "wine"),
        shell.push_env(
            "CARGO_ENCODED_RUSTFLAGS",
            link_flags(shell, &home)?.join("\x1f"),
        ),
        shell.push_env("WINEPREFIX", home.join("prefix")),
        shell.push_env("WINEDEBUG", "-all"),
        shell.push_env("WINEPATH", &home),
    ];
    let random = home.join("bcryptprimitives.dll");
    build_library(shell, RANDOM, &[&random.to_string_lossy(), "-ladvapi32"])?;
    (cross
        .cargo("test", TARGET)
        .args(["--package=crosskern-disk", "--tests"]))
    .run()?;
    cross
        .cargo("build", TARGET)
        .arg("--package=crosskern-cli")
        .run()?;

    let binary = cross.folder().join(TARGET).join("debug/crosskern.exe");
    let _inside = shell.push_dir(&home);
    let crosskern = || cmd!(shell, "wine {binary}").env("CROSSKERN_CACHE", "cache");
    direct3d_tells_its_memory(&crosskern().args(["devices", "--json"]).read()?)?;
    // Wine passes OpenCL and Vulkan on to this machine's drivers. Its Direct3D 12 runs no kernel of
    // any wgpu program.
    let selftest = || crosskern().args(["selftest", "--out", "selftest.json", "-d", "cpu"]);
    selftest().arg("matmul::").run()?;
    for cases in ["saxpy::", "queue::"] {
        selftest()
            .args(["-d", "opencl", "-d", "wgpu:0", cases])
            .run()?;
    }
    let bench = || {
        let bench = crosskern().args(["bench", "matmul/f32/64x64x64", "-d", "cpu", "--rounds=1"]);
        bench
            .args(["--out", "run.json"])
            .env("CROSSKERN_CEILINGS", "off")
    };
    bench().run()?;
    crosskern()
        .args(["report", "run.json", "--out", "run.html"])
        .run()?;
    a_peer_finds_the_library_beside_it(shell, bench())
}

fn link_flags(shell: &Shell, home: &Path) -> Result<Vec<String>> {
    let _inside = shell.push_dir(home);
    for name in IMPORTS {
        shell.copy_file(format!("{MINGW}/lib{name}.a"), format!("{name}.lib"))?;
    }
    // `libc` names this one, and nothing calls into it.
    shell.write_file("legacy_stdio_definitions.lib", "!<arch>\n")?;
    cmd!(shell, "{GCC} -c -x assembler - -o markers.o")
        .stdin(MARKERS)
        .run()?;
    let libgcc = PathBuf::from(cmd!(shell, "{GCC} -print-libgcc-file-name").read()?);
    let runtime = ["crt2.o", "libmingw32.a", "libmingwex.a", "libucrt.a"];
    let runtime = runtime.map(|file| Path::new(MINGW).join(file));
    let files = runtime.into_iter().chain([libgcc, home.join("markers.o")]);
    let options = [
        "-lldmingw",
        "/nodefaultlib:msvcrt",
        "/alternatename:__chkstk=___chkstk_ms",
        "/alternatename:__image_base__=__ImageBase",
        &format!("/libpath:{}", home.display()),
    ];
    let all =
        (options.map(String::from).into_iter()).chain(files.map(|it| it.display().to_string()));
    Ok(all.map(|flag| format!("-Clink-arg={flag}")).collect())
}

fn direct3d_tells_its_memory(listing: &str) -> Result<()> {
    let listing: serde_json::Value = serde_json::from_str(listing)?;
    let mut devices = listing["devices"].as_array().into_iter().flatten();
    let found = devices.find(|it| {
        it["driver"]
            .as_str()
            .is_some_and(|it| it.starts_with("Dx12"))
    });
    let limits = &found.context("Direct3D 12 lists no device")?["limits"];
    ensure!(
        limits["memory_bytes"].as_u64() > limits["buffer_bytes"].as_u64(),
        "Direct3D 12 has the memory of one buffer: {limits}"
    );
    Ok(())
}

/// Compiles `code` into the first of `files`, and links it with the others.
fn build_library(shell: &Shell, code: &str, files: &[&str]) -> Result<()> {
    let gcc = cmd!(shell, "{GCC} -shared -x c - -x none -o {files...}");
    Ok(gcc.stdin(code).run()?)
}

/// cuBLAS needs cuBLASLt from its own folder. Its stand-in is loaded as the CPU's peer, by the same
/// code, and has loaded if it is then found to lack that peer's functions.
fn a_peer_finds_the_library_beside_it(shell: &Shell, bench: Cmd<'_>) -> Result<()> {
    shell.create_dir("peer")?;
    build_library(shell, "int light(void) { return 1; }", &["peer/light.dll"])?;
    let code = "int light(void); int main_part(void) { return light(); }";
    build_library(shell, code, &["peer/main.dll", "peer/light.dll"])?;
    let bench = bench
        .arg("--peers")
        .env("CROSSKERN_OPENBLAS", "peer/main.dll");
    bench.run()?;
    let run: serde_json::Value = serde_json::from_str(&shell.read_file("run.json")?)?;
    let why = run["devices"][0]["peers"][0]["unavailable"].as_str();
    let why = why.context("the stand-in was taken for a real peer")?;
    ensure!(
        why.contains("it has no"),
        "a peer's library did not load: {why}"
    );
    Ok(())
}
