//! The end of each command's `--help`. Lines stay within 80 columns, since a wrapped example cannot
//! be pasted.

pub const PROGRAM: &str = "Examples:
  # See what is here, then verify and time it
  crosskern devices
  crosskern bench
  # More examples, and the flags of a command
  crosskern bench --help

Exit status:
  0  Fine
  1  A wrong result, a failed row or a regression
  2  Bad usage or input, or an output that cannot be written
  3  A device that was asked for is unavailable";

pub const DEVICES: &str = "Examples:
  crosskern devices
  crosskern devices --json";

pub const BENCH: &str = "Examples:
  # The default suite on every device, beside the vendors' libraries
  crosskern bench --peers
  # Your own sizes
  crosskern bench matmul/f32/300x300x300 saxpy/f64/1000000 -d gpu -o run.json
  crosskern bench 'einsum/f32/ik,kj->ij/i=300,j=300,k=300' --time-cap 30s
  crosskern bench --suite matmul --type bf16 --report report.html
  crosskern bench --suite drawn --type c32 --peers
  # Before and after a change
  crosskern bench --save-baseline main
  crosskern bench --baseline main --threshold 10%
  # After Ctrl-C
  crosskern bench --resume run.json";

pub const CHECK: &str = r"Examples:
  crosskern check mm.cl --as matmul --args n,a,b,c --global n/4,n/4 \
      --local 16,16
  # A kernel with headers in another folder
  crosskern check axpy.cu --as saxpy --args n,alpha,x,y \
      --groups 'ceil(n/256)' --local 256 -I include
  # Search for the fastest value of a macro
  crosskern check mm.cl --as matmul --args m,n,k,a,b,c --global n,m \
      --local TILE,TILE --tune TILE=8,16,32
  # Any other kernel, by its data
  crosskern check relu.cl --args in0,out0 --input x.npy --expected y.npy \
      --global 4096
  # Or by a NumPy function, here as 100 steps of a loop
  crosskern check heat.cu --reference heat.py:step --shape n --repeat 100 \
      --args in0,out0,n --groups 'cdiv(n,256)' --local 256
  # Errors, registers and spills, with no GPU
  crosskern check mm.cu --compile-only sm_90
  # With the flags in a file
  crosskern check mm.toml --size 2048 --device gpu --out run.json

The kernel runs with your rights: this is no sandbox.

Exit status:
  0  Right
  1  Wrong, crashed or timed out
  2  Bad usage or input, or it does not compile
  3  No device takes its language";

pub const TUNE: &str = "Examples:
  crosskern tune matmul/f32/300x300x300 --device gpu
  crosskern tune --suite matmul --type f64 --budget 10s
  # Go back to the configurations that ship
  crosskern tune --clear";

pub const COMPARE: &str = "Examples:
  # Exits with 1 if a row got slower, went wrong or is missing
  crosskern compare old.json new.json
  crosskern compare old.json new.json --threshold 10% --fail-on slower --json
  # Your own benchmarks, in turns with another revision or another command
  crosskern compare --against main --run 'cargo bench' --report report.html
  crosskern compare --run './old input.txt' './new input.txt'
  # Two devices of one run
  crosskern compare run.json --old-device cuda --new-device opencl:nvidia";

pub const REPORT: &str = "Examples:
  crosskern report runs/*.json --out report.html
  # Markdown for a pull request
  crosskern report new.json --baseline old.json --out comment.md
  crosskern report new.json --format bencher --out bencher.json";

pub const EINSUM: &str = "Examples:
  crosskern einsum 'ik,kj->ij' a.npy b.npy --out c.npy
  crosskern einsum 'bij,bjk->bik' a.npy b.npy -o c.npy -d gpu --type bf16
  # The order and its cost, without data
  crosskern einsum 'ab,bc,cd->ad' --sizes a=1000,b=8,c=900,d=12 --explain
  # A large network: search once, run in shares, and add those up
  crosskern einsum --network net.json --search-time 60s --save-plan plan.json
  crosskern einsum --network plan.json tensors.npz --slices 0/2 -o shares
  crosskern einsum --combine shares -o result.npy";

pub const SELFTEST: &str = "Examples:
  crosskern selftest
  # The cases with matmul in their name
  crosskern selftest matmul --device opencl
  crosskern selftest --list
  # Look for leaks
  crosskern selftest soak --device gpu";

pub const COMPLETIONS: &str = r#"Examples:
  crosskern completions bash \
      > ~/.local/share/bash-completion/completions/crosskern
  crosskern completions zsh > "${fpath[1]}/_crosskern"
  crosskern completions fish > ~/.config/fish/completions/crosskern.fish"#;

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;
    use clap::{CommandFactory, Parser};

    use crate::arguments::Command;

    /// The words of each example in a command's help, up to a redirection.
    fn examples(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().expect("examples").to_string();
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
        let joined = help.replace("\\\n", "");
        let lines = joined.strip_prefix("Examples:\n").unwrap().lines();
        let words = |line| {
            let words = shlex::split(line).expect(line).into_iter();
            words.take_while(|word| word != ">").collect::<Vec<_>>()
        };
        let examples = lines.take_while(|line| !line.is_empty()).map(words);
        examples.filter(|words| !words.is_empty()).collect()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let program = Command::command();
        program.clone().debug_assert();
        let commands = program.get_subcommands().filter(|it| !it.is_hide_set());
        for command in commands.chain([&program]) {
            let (name, examples) = (command.get_name(), examples(command));
            assert!(examples.len() >= 2, "{name}");
            for words in examples {
                assert!(words[0] == "crosskern" && words[..2].iter().any(|it| it == name));
                match Command::try_parse_from(&words) {
                    Ok(Command::Bench(bench)) => drop(bench.work.read().unwrap()),
                    Ok(_) => {}
                    Err(error) => assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{error}"),
                }
            }
        }
    }
}
