//! Microsoft's two compilers, under Wine. wgpu takes DXC where it is installed, and else the FXC that
//! comes with Windows. Registers are left to the GPU's driver, so neither tells of spills.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use crosskern_core::Source;
use naga::back::hlsl::ShaderModel;
use tempfile::TempDir;

use super::{Spills, printed, translate};

const MINGW: &str = "x86_64-w64-mingw32-gcc";

pub struct Tool {
    pub name: &'static str,
    /// Names the folder of the library.
    variable: &'static str,
    library: &'static str,
    model: ShaderModel,
    /// The results so far, by the shaders' WGSL.
    known: Mutex<BTreeMap<String, Spills>>,
}

pub static TOOLS: [Tool; 2] = [
    Tool {
        name: "dxc",
        variable: "CROSSKERN_DXC",
        library: "dxcompiler.dll",
        model: ShaderModel::V6_0,
        known: Mutex::new(BTreeMap::new()),
    },
    Tool {
        name: "fxc",
        variable: "CROSSKERN_FXC",
        library: "d3dcompiler_47.dll",
        model: ShaderModel::V5_1,
        known: Mutex::new(BTreeMap::new()),
    },
];

fn home() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("wine")
}

/// A run of hlsl.c, which is built once.
fn driver() -> Result<Command, String> {
    static BUILT: OnceLock<Result<(), String>> = OnceLock::new();
    let command = || {
        let mut wine = Command::new("wine");
        wine.env("WINEPREFIX", home()).env("WINEDEBUG", "-all");
        // Wine has a compiler of its own under FXC's name.
        wine.env("WINEDLLOVERRIDES", "d3dcompiler_47=n");
        wine
    };
    let program = home().join("hlsl.exe");
    let build = || {
        fs::create_dir_all(home()).map_err(|error| error.to_string())?;
        let source = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/hardware/compilers/hlsl.c"
        );
        let mut gcc = Command::new(MINGW);
        printed(gcc.args([source, "-o"]).arg(&program))?;
        printed(command().arg("wineboot")).map(drop)
    };
    BUILT.get_or_init(build).clone()?;
    let mut wine = command();
    wine.arg(program);
    Ok(wine)
}

impl Tool {
    fn command(&self) -> Result<Command, String> {
        let mut driver = driver()?;
        driver.arg(format!("Z:{}", self.path()?.display()).replace('/', "\\"));
        Ok(driver)
    }

    fn path(&self) -> Result<PathBuf, String> {
        let folder = env::var_os(self.variable).ok_or(format!("{} is not set", self.variable))?;
        Ok(PathBuf::from(folder).join(self.library))
    }

    pub fn is_present(&self) -> Result<(), String> {
        let library = self.path()?;
        fs::metadata(&library).map_err(|error| format!("{}: {error}", library.display()))?;
        let has = |program| printed(Command::new(program).arg("--version")).map(drop);
        has("wine").and(has(MINGW))
    }

    /// The result does not depend on the card, and FXC takes seconds a shader, so each goes once.
    pub fn compile(&self, sources: &[Source]) -> Vec<Spills> {
        let mut known = self.known.lock().unwrap();
        let mut fresh = sources.to_vec();
        fresh.retain(|source| !known.contains_key(source.code()));
        let codes = fresh.iter().map(|source| source.code().to_owned());
        known.extend(codes.zip(self.compile_each(&fresh)));
        Vec::from_iter(sources.iter().map(|source| known[source.code()].clone()))
    }

    fn compile_each(&self, sources: &[Source]) -> Vec<Spills> {
        let (folder, mut command) = (TempDir::new().unwrap(), self.command().unwrap());
        let mut write = |(nth, source): (usize, &Source)| {
            let (text, entry) = translate::hlsl(source, self.model)?;
            fs::write(folder.path().join(nth.to_string()), text).unwrap();
            command.args([nth.to_string(), entry]);
            Ok(folder.path().join(format!("{nth}.log")))
        };
        let logs = Vec::from_iter(sources.iter().enumerate().map(&mut write));
        printed(command.current_dir(&folder)).unwrap();
        let result = |log: Result<_, String>| match fs::read(log?) {
            Ok(log) => Err(String::from_utf8_lossy(&log).into()),
            Err(_) => Ok(0),
        };
        logs.into_iter().map(result).collect()
    }
}
