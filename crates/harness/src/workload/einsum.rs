//! An einsum as a workload: its text, its network and what its order costs.

use std::fs::File;
use std::io::Read;

use crosskern_core::Result;
use crosskern_einsum::{Label, MAX_FILE_BYTES, Network, Order, Path, Spec, is_label};
use crosskern_ops::Layout;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Mode, Operand, Problem};

/// Reads a network file, with its order if it has one. An error names the file.
pub fn read_network(path: &std::path::Path) -> Result<(Network, Option<Path>), String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? > MAX_FILE_BYTES {
        return Err(format!(
            "{name} has over {MAX_FILE_BYTES} bytes, the limit for a network file"
        ));
    }
    let text = crosskern_text::decode(&bytes).map_err(|error| format!("{name}: {error}"))?;
    Network::from_json(&text).map_err(|error| format!("{name}: {error}"))
}

/// A network of dense row-major operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Einsum {
    /// `SPEC/SIZES`, as written but with plain spaces, so that a name is one cell of one line. For a file, `FILE@DIGEST`.
    pub(super) text: String,
    pub(crate) network: Network,
    /// The order that its file has.
    pub(crate) path: Option<Path>,
    /// The multiplications and additions of all steps.
    pub(super) flops: u128,
    /// The multiplications among them.
    pub(super) products: u128,
    /// The lengths of the steps' sums, added up.
    additions: u128,
}

impl Einsum {
    pub(super) fn new(spec: &str, sizes: &str) -> crosskern_einsum::Result<Self> {
        let network = Spec::parse(spec)?.bind_sizes(sizes)?;
        let is_blank = |it: char| it.is_whitespace() && !is_label(it);
        Ok(Self::counted(
            format!("{spec}/{sizes}").replace(is_blank, " "),
            &network.order(),
            network,
            None,
        ))
    }

    /// The network in `FILE` or `FILE@DIGEST`. The digest keeps rows of different networks under one file name apart.
    pub(super) fn of_file(text: &str) -> Result<Self, String> {
        let is_digest = |it: &str| it.len() == 8 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (file, expected) = text.rsplit_once('@').filter(|it| is_digest(it.1)).unzip();
        let file = file.unwrap_or(text);
        if file.contains(char::is_control) {
            return Err(format!(
                "the name {file:?} has a control character; rename the file"
            ));
        }
        let (network, path) = read_network(file.as_ref())?;
        let digest = format!(
            "{:08x}",
            xxh3_64(network.to_json(path.as_ref()).as_bytes()) >> 32
        );
        if let Some(expected) = expected.filter(|&it| it != digest) {
            return Err(format!(
                "{file} has changed: its digest is {digest}, not {expected}"
            ));
        }
        if network.has_empty_label() {
            return Err(format!(
                "{file} has a label of size 0, so there is nothing to time"
            ));
        }
        let order = match &path {
            Some(path) => network
                .follow(path, &Default::default())
                .map_err(|error| error.to_string())?,
            None => network.order(),
        };
        Ok(Self::counted(
            format!("{file}@{digest}"),
            &order,
            network,
            path,
        ))
    }

    fn counted(text: String, order: &Order, network: Network, path: Option<Path>) -> Self {
        let [mut flops, mut products, mut additions] = [0_u128; 3];
        for step in &order.steps {
            let (terms, cost) = (
                step.cost / step.elements.max(1),
                step.cost.saturating_mul(order.slices().into()),
            );
            let per_term = step.inputs.len() as u128 - u128::from(terms <= 1);
            flops = flops.saturating_add(cost.saturating_mul(per_term));
            products = products.saturating_add(cost.saturating_mul(step.inputs.len() as u128 - 1));
            additions = additions.saturating_add(terms);
        }
        Self {
            text,
            network,
            path,
            flops,
            products,
            additions,
        }
    }

    /// The shapes of the inputs and the output.
    pub(super) fn shapes(&self) -> Vec<Vec<usize>> {
        let network = &self.network;
        let inputs = (0..network.operand_count()).map(|at| network.shape(at).to_vec());
        inputs.chain([network.output_shape()]).collect()
    }

    pub(super) fn problem(&self, mode: Mode) -> Result<Problem> {
        let network = &self.network;
        let operand = |shape: &[usize], labels: &[Label]| {
            Ok(Operand {
                layout: Layout::contiguous(shape)?,
                labels: labels.into(),
            })
        };
        let inputs =
            (0..network.operand_count()).map(|at| operand(network.shape(at), network.labels(at)));
        let mut problem = Problem::new(
            mode,
            inputs.collect::<Result<_>>()?,
            operand(&network.output_shape(), network.output())?,
        )?;
        problem.additions = self.additions as f64;
        Ok(problem)
    }

    /// The size of each label.
    pub(super) fn sizes(&self) -> Vec<usize> {
        let labels = 0..self.network.label_count() as Label;
        labels.map(|label| self.network.size(label)).collect()
    }

    /// The same spec with another size for each label.
    pub(super) fn resized(&self, sizes: &[usize]) -> Self {
        let entry = |(label, size)| format!("{}={size}", self.network.name(label));
        let sizes: Vec<_> = (0..).zip(sizes).map(entry).collect();
        let spec = self.text.split('/').next().unwrap_or_default();
        Self::new(spec, &sizes.join(",")).expect("the spec is valid, and each label has a size")
    }
}
