//! Lists the distinct nodes of an expression, each after its arguments.

use std::sync::Arc;

use crosskern_core::Result;
use smallvec::SmallVec;

use super::node::{Expression, Kind, MAX_NODES, Node, too_large};
use crate::Array;

/// A node, with the positions of its arguments in the list.
pub(super) struct Item<'a> {
    pub node: &'a Node,
    pub args: SmallVec<[u16; 4]>,
}

impl Item<'_> {
    pub fn arg(&self, nth: usize) -> usize {
        self.args[nth].into()
    }
}

/// The list. Its last item is the whole expression.
pub(super) struct Graph<'a> {
    pub items: Vec<Item<'a>>,
}

impl<'a> Graph<'a> {
    pub fn new(expression: &'a Expression) -> Result<Self> {
        let mut graph = Self {
            items: Vec::with_capacity(32),
        };
        graph.visit(expression)?;
        Ok(graph)
    }

    pub fn root(&self) -> usize {
        self.items.len() - 1
    }

    /// Its arrays, in the order of the items.
    pub fn arrays(&self) -> impl Iterator<Item = &'a Array> + Clone {
        self.items.iter().filter_map(|item| item.node.array())
    }

    fn visit(&mut self, expression: &'a Expression) -> Result<u16> {
        let node = &*expression.0;
        let is_same = |item: &Item<'_>| match (node.array(), item.node.array()) {
            (Some(own), Some(known)) => own.is(known),
            _ => std::ptr::eq(node, item.node),
        };
        // A node with one owner is reached once.
        if (node.array().is_some() || Arc::strong_count(&expression.0) > 1)
            && let Some(known) = self.items.iter().position(is_same)
        {
            return Ok(known as u16);
        }
        let mut args = SmallVec::new();
        for arg in node.args() {
            args.push(self.visit(arg)?);
        }
        // Two products that read one value share its memory.
        let is_twin = |item: &Item<'_>| match (&node.kind, &item.node.kind) {
            (Kind::Stored(own), Kind::Stored(known)) => own == known && item.args == args,
            _ => false,
        };
        if let Kind::Stored(_) = node.kind
            && let Some(known) = self.items.iter().position(is_twin)
        {
            return Ok(known as u16);
        }
        if self.items.len() == MAX_NODES {
            return Err(too_large());
        }
        self.items.push(Item { node, args });
        Ok(self.root() as u16)
    }
}
