//! Einsum specs and contraction orders. Nothing here touches data or a device.
//!
//! A [`Spec`] is bound to shapes to give a [`Network`], whose [`Order`] lists steps of one or two inputs.
//!
//! ```
//! use crosskern_einsum::{Source, Spec};
//!
//! let network = Spec::parse("ab,bc,cd->ad")?.bind(&[[1000, 8], [8, 900], [900, 12]])?;
//! assert_eq!(network.output_shape(), [1000, 12]);
//!
//! let order = network.order();
//! assert_eq!(order.steps[0].inputs, [Source::Operand(1), Source::Operand(2)]);
//! assert_eq!(network.step_spec(&order, 0), "bc,cd->bd");
//! assert_eq!((order.cost, order.peak_elements), (182_400, 96));
//! # Ok::<(), crosskern_einsum::Error>(())
//! ```

mod admit;
mod error;
#[cfg(feature = "json")]
mod file;
mod limits;
mod name;
mod network;
mod order;
mod parse;
mod path;
mod search;
mod sizes;
mod slices;
mod spec;

pub use error::{Error, Marked, Result};
pub use limits::{
    MAX_FILE_BYTES, MAX_LABELS, MAX_OPERANDS, MAX_SLICES, MAX_TEXT_BYTES, MAX_WORD_BYTES,
};
pub use name::{Name, is_label};
pub use network::{Label, Network};
pub use order::{Order, OrderStep, Source};
pub use path::Path;
pub use search::{Goal, Search, SearchProgress};
pub use slices::Cut;
pub use spec::Spec;
