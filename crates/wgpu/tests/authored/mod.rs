//! Shaders as their authors have them.

use crosskern_core::{
    Arg, Grid, Kernel, Language, NumberType, ParameterKind, Result, Source, Window,
};

use crate::contract::{Fixture, assert_refused, whole};

fn source(code: &str) -> Source {
    let code = format!("\u{feff}{}", code.replace('\n', "\r\n"));
    let source = Source::new(Language::Wgsl, code, "main");
    source.with_label("mine.wgsl").authored()
}

fn compile(f: &Fixture, code: &str) -> Result<Kernel> {
    f.device.compile(&source(code))
}

fn names(kernel: &Kernel) -> String {
    let parameters = kernel.signature().unwrap().parameters.iter();
    let names: Vec<_> = parameters.map(|p| p.name.clone().unwrap()).collect();
    names.join(" ")
}

/// Launches one workgroup of one, with `values` of 32 bits each after `windows`.
fn run(f: &Fixture, kernel: &Kernel, windows: &[Arg<'_>], values: &[u32]) -> Result<()> {
    let values = values.iter().map(bytemuck::bytes_of).map(Arg::Value);
    let args: Vec<_> = windows.iter().copied().chain(values).collect();
    f.launch(kernel, Grid::linear(1, 1), &args)
}

pub fn any_bindings_take_arguments_in_order(f: &Fixture) {
    let code = "struct Scale { a: f32, pair: vec2<u32> }
        @group(0) @binding(0) var<uniform> dims: vec3<u32>;
        @group(2) @binding(7) var<storage, read_write> y: array<f32, 2>;
        @group(0) @binding(3) var<storage> x: array<vec4<f32>>;
        @group(0) @binding(4) var<storage> spare: array<f32>;
        @group(2) @binding(0) var<uniform> scale: Scale;
        @group(1) @binding(0) var<storage, read_write> others: array<f32>;
        override WIDTH = 1;
        @compute @workgroup_size(1) fn other() { others[0] = x[0].x; }
        @compute @workgroup_size(WIDTH) fn main() {
            y[0] = scale.a * x[1].y + f32(dims.z * scale.pair.x);
            y[1] = f32(arrayLength(&x));
        }";
    assert_eq!(f.device.entries(&source(code)).unwrap(), ["other", "main"]);
    let kernel = compile(f, code).unwrap();
    let expected = "x spare y dims.x dims.y dims.z scale.a scale.pair.x scale.pair.y";
    assert_eq!(names(&kernel), expected);
    let signature = kernel.signature().unwrap();
    assert_eq!(signature.workgroup, Some([1; 3]));
    assert_eq!(signature.parameters[2].binding, Some((2, 7)));
    assert_eq!(
        signature.parameters[6].kind,
        ParameterKind::number(NumberType::F32)
    );

    let (x, y) = (f.upload(&[0.5; 64]), f.upload(&[0.0; 2]));
    let windows = [Arg::Buffer(&x, Window::first(48)), whole(&x), whole(&y)];
    run(f, &kernel, &windows, &[1, 2, 3, 8_f32.to_bits(), 10, 20]).unwrap();
    assert_eq!(f.download(&y), [34.0, 3.0]);
    assert_refused(run(f, &kernel, &windows, &[1]), "takes values of");
}

pub fn sizes_in_storage_are_values(f: &Fixture) {
    let code = "struct Matrix { size: vec2<f32>, numbers: array<f32> }
        struct Sizes { at: u32 }
        @group(0) @binding(0) var<storage, read> a: Matrix;
        @group(0) @binding(1) var<storage, read_write> c: Matrix;
        @group(0) @binding(2) var<storage, read> sizes: Sizes;
        fn columns() -> f32 { return a.size.y; }
        @compute @workgroup_size(1) fn main() {
            c.size.x = columns();
            c.numbers[sizes.at] = a.numbers[0] + c.size.x * c.size.y + f32(arrayLength(&a.numbers));
        }";
    let kernel = compile(f, code).unwrap();
    assert_eq!(
        names(&kernel),
        "a c a.size.x a.size.y c.size.x c.size.y sizes.at"
    );
    let (a, c) = (f.upload(&[100.0; 3]), f.upload(&[0.0; 2]));
    for (at, columns) in [(0, 5.0), (1, 7.0)] {
        let sizes = [1.0, 2.0, 0.0, columns].map(f32::to_bits);
        let values = [&sizes[..], &[at]].concat();
        run(f, &kernel, &[whole(&a), whole(&c)], &values).unwrap();
    }
    assert_eq!(f.download(&c), [113.0, 117.0]);
    // Any other source keeps the convention, in which a window is all of a storage variable.
    let plain = Source::new(Language::Wgsl, code, "main");
    for source in [plain.clone(), plain.with_include_dir(".")] {
        assert_eq!(names(&f.device.compile(&source).unwrap()), "a c sizes");
    }
}

pub fn browser_directives_are_accepted(f: &Fixture) {
    let code = "enable f16, subgroups;
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() { y[0] = subgroupAdd(f32(f16(y[0]) * 2h)); }";
    match compile(f, code) {
        Ok(kernel) => {
            let y = f.upload(&[1.5]);
            run(f, &kernel, &[whole(&y)], &[]).unwrap();
            assert_eq!(f.download(&y), [3.0]);
        }
        // lavapipe has both features, and other devices may lack one.
        Err(error) => assert!(!f.device.info().name.contains("llvmpipe"), "{error}"),
    }
}

pub fn what_cannot_be_passed_is_refused(f: &Fixture) {
    let main = |body| format!("@compute @workgroup_size(1) fn main() {{ {body} }}");
    let texture = "@group(0) @binding(0) var image: texture_2d<f32>;";
    let code = format!("{texture} {}", main("_ = textureDimensions(image);"));
    assert_refused(compile(f, &code), "`image` is a texture");
    let list = "struct List { n: u32, at: array<u32> }
        @group(0) @binding(0) var<storage, read_write> list: List;";
    let code = format!("{list} {}", main("let p = &list; (*p).at[0] = (*p).n;"));
    assert_refused(compile(f, &code), "through one pointer");
    let code = format!("{list}\n{}", main("list.n = absent;"));
    assert_refused(compile(f, &code), "mine.wgsl:3:");
}

pub fn an_overrun_stays_inside_its_window(f: &Fixture) {
    let code = "@group(1) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(0) var<uniform> at: u32;
        @compute @workgroup_size(1) fn main() { y[at] = 1.0; }";
    let (kernel, y) = (compile(f, code).unwrap(), f.upload(&[0.0; 64]));
    run(f, &kernel, &[Arg::Buffer(&y, Window::first(16))], &[40]).unwrap();
    let found = f.download(&y);
    println!("the last element is {}", found[3]);
    assert_eq!(found[4..], [0.0; 60]);
}
