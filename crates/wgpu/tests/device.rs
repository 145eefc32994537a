//! The backend contract on every wgpu device.

mod authored;
#[path = "../../core/tests/contract/mod.rs"]
mod contract;
#[path = "../../core/tests/portable/mod.rs"]
mod portable;
#[path = "../../opencl/tests/starved/mod.rs"]
mod starved;

use std::process::ExitCode;

use authored::{
    an_overrun_stays_inside_its_window, any_bindings_take_arguments_in_order,
    browser_directives_are_accepted, sizes_in_storage_are_values, what_cannot_be_passed_is_refused,
};
use contract::{Fixture, Subject, assert_refused, cases, whole};
use crosskern_core::{Arg, Grid, Kernel, Language, Result, Source, Window};
use portable::a_long_replay_keeps_memory_bounded;
use starved::a_starved_host_fails_the_allocation;

fn main() -> ExitCode {
    contract::main::<crosskern_wgpu::Wgpu>(Subject {
        kernels: include_str!("kernels.wgsl"),
        cases: cases![
            a_kibibyte_of_values_is_packed,
            f64_works_where_it_is_offered,
            overrides_size_the_workgroup,
            mixed_access_to_one_buffer_is_refused,
            an_empty_window_binds,
            any_bindings_take_arguments_in_order,
            sizes_in_storage_are_values,
            an_overrun_stays_inside_its_window,
            browser_directives_are_accepted,
            what_cannot_be_passed_is_refused,
            loops_run_up_to_the_stated_limit,
            spans_lie_between_the_hosts_times,
            a_long_replay_keeps_memory_bounded,
            a_starved_host_fails_the_allocation,
        ],
        hide_devices: |child, empty| {
            let none = empty.join("none.json");
            child
                .env("VK_DRIVER_FILES", &none)
                .env("VK_ICD_FILENAMES", &none);
        },
    })
}

fn spans_lie_between_the_hosts_times(f: &Fixture) {
    portable::check_spans::<crosskern_wgpu::Wgpu>(f);
}

/// A shader whose first binding is `y`, an array of `f32`.
fn shader(rest: &str) -> Source {
    let y = "@group(0) @binding(0) var<storage, read_write> y: array<f32>;";
    Source::new(Language::Wgsl, format!("{y}\n{rest}"), "main")
}

fn compile(f: &Fixture, declarations: &str, body: &str) -> Result<Kernel> {
    let main = format!("@compute @workgroup_size(1) fn main() {{ {body} }}");
    f.device
        .compile(&shader(&format!("{declarations}\n{main}")))
}

/// Runs one work item with `rest` after `y`, and returns `y[0]`.
fn first(f: &Fixture, kernel: &Kernel, rest: &[Arg<'_>]) -> Result<f32> {
    let y = f.upload(&[0.0]);
    f.launch(kernel, Grid::linear(1, 1), &[&[whole(&y)], rest].concat())?;
    Ok(f.download(&y)[0])
}

fn a_kibibyte_of_values_is_packed(f: &Fixture) {
    let uniform = "struct Values { scale: f32, table: array<vec4f, 63> }
        @group(0) @binding(1) var<uniform> values: Values;";
    let kernel = compile(f, uniform, "y[0] = values.scale * values.table[62].w;").unwrap();
    let table: Vec<_> = (0..252_u8).map(f32::from).collect();
    let scale = 2_f32.to_ne_bytes();
    let args = [&scale[..], bytemuck::cast_slice(&table)].map(Arg::Value);
    assert_eq!(first(f, &kernel, &args), Ok(502.0));
}

fn f64_works_where_it_is_offered(f: &Fixture) {
    let code = "enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @group(0) @binding(1) var<uniform> value: f64;
        @compute @workgroup_size(1) fn main() { y[0] = f32(value - f64(1.0)); }";
    let kernel = f.device.compile(&Source::new(Language::Wgsl, code, "main"));
    if !f.device.info().has_f64 {
        return assert_refused(kernel, "does not compile");
    }
    let tiny = 1.0 / (1_u64 << 40) as f64;
    let found = first(
        f,
        &kernel.unwrap(),
        &[Arg::Value(&(1.0 + tiny).to_ne_bytes())],
    );
    assert_eq!(found, Ok(tiny as f32));
}

fn overrides_size_the_workgroup(f: &Fixture) {
    let reverse = shader(
        "override WIDTH: u32;
        var<workgroup> tile: array<f32, WIDTH>;
        @compute @workgroup_size(WIDTH) fn main(@builtin(local_invocation_index) i: u32) {
            tile[i] = y[i];
            workgroupBarrier();
            y[i] = tile[WIDTH - 1 - i];
        }",
    );
    assert_refused(f.device.compile(&reverse), "WIDTH");
    assert_refused(
        f.device.compile(&reverse.clone().define("DEPTH", 4)),
        "DEPTH",
    );
    let kernel = f
        .device
        .compile(&reverse.define("WIDTH", 4).unchecked())
        .unwrap();
    assert_eq!(kernel.info().local_bytes, Some(16));
    let y = f.upload(&[1.0, 2.0, 3.0, 4.0]);
    f.launch(&kernel, Grid::linear(1, 4), &[whole(&y)]).unwrap();
    assert_eq!(f.download(&y), [4.0, 3.0, 2.0, 1.0]);
}

const READ_ONLY: &str = "@group(0) @binding(1) var<storage, read> x: array<f32>;";

fn mixed_access_to_one_buffer_is_refused(f: &Fixture) {
    let (y, kernel) = (
        f.upload(&[5.0]),
        compile(f, READ_ONLY, "y[0] = x[0];").unwrap(),
    );
    let aliased = f.launch(&kernel, Grid::linear(1, 1), &[whole(&y), whole(&y)]);
    assert_refused(aliased, "declare both read_write");
    assert_eq!(first(f, &kernel, &[whole(&y)]), Ok(5.0));
}

fn an_empty_window_binds(f: &Fixture) {
    let (x, kernel) = (f.upload(&[]), compile(f, READ_ONLY, "y[0] = 3.0;").unwrap());
    assert_eq!(
        first(f, &kernel, &[Arg::Buffer(&x, Window::first(0))]),
        Ok(3.0)
    );
}

fn loops_run_up_to_the_stated_limit(f: &Fixture) {
    let uniform = "@group(0) @binding(1) var<uniform> count: u32;";
    let kernel = compile(
        f,
        uniform,
        "for (var i = 0u; i < count; i++) { y[0] += 1.0; }",
    );
    let count = f.device.info().limits.loop_iterations.unwrap_or(100_000);
    let found = first(f, &kernel.unwrap(), &[Arg::Value(&count.to_ne_bytes())]);
    assert_eq!(found, Ok(count as f32));
}
