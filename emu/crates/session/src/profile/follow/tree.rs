//! Every chain of calls that occurred, with recursion folded so that the tree does not grow with the run.

use rustc_hash::FxHashMap;

use crate::profile::program::{FunctionId, UNNAMED};

pub const MAX_NODES: usize = 200_000;
pub const MAX_DEPTH: u16 = 256;

pub type NodeId = u32;
/// No function: its children are where threads and handlers start.
pub const ROOT: NodeId = 0;

#[derive(Default)]
pub struct CallNode {
    pub instructions: u64,
    /// If they are estimated.
    pub cycles: u64,
    pub calls: u64,
    pub function: FunctionId,
    /// Always before this node.
    pub parent: NodeId,
    pub depth: u16,
    /// The function is also among the node's ancestors.
    pub is_recursive: bool,
    by_tail_call: bool,
}

pub struct Tree {
    pub nodes: Vec<CallNode>,
    children: FxHashMap<(NodeId, FunctionId), NodeId>,
    /// A limit was reached, so that some calls hang from the root instead of their callers.
    pub is_cut: bool,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: vec![CallNode { function: UNNAMED, ..CallNode::default() }],
            children: FxHashMap::default(),
            is_cut: false,
        }
    }
}

impl std::ops::Index<NodeId> for Tree {
    type Output = CallNode;

    fn index(&self, id: NodeId) -> &CallNode {
        &self.nodes[id as usize]
    }
}

impl Tree {
    /// `node` and its ancestors, without the root.
    pub fn chain(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&id| Some(self[id].parent)).take_while(|&id| id != ROOT)
    }

    /// Where `function` runs when `parent` calls it. Recursion goes back to an ancestor if that hides no function that
    /// is still on the stack, so the totals stay exact.
    pub fn callee(&mut self, parent: NodeId, function: FunctionId, by_tail_call: bool) -> NodeId {
        let ancestor = |may_hide: fn(&CallNode) -> bool| {
            let reached = self.chain(parent).find(|&id| self[id].function == function || !may_hide(&self[id]));
            reached.filter(|&id| self[id].function == function)
        };
        let known = by_tail_call.then(|| ancestor(|node| node.by_tail_call)).flatten();
        let known = known.or_else(|| ancestor(|node| node.is_recursive));
        if let Some(id) = known.or_else(|| self.children.get(&(parent, function)).copied()) {
            return id;
        }
        if parent != ROOT && (self.nodes.len() >= MAX_NODES || self[parent].depth >= MAX_DEPTH) {
            self.is_cut = true;
            return self.callee(ROOT, function, false);
        }
        let is_recursive = self.chain(parent).any(|id| self[id].function == function);
        let id = self.nodes.len() as NodeId;
        let depth = self[parent].depth + 1;
        self.nodes.push(CallNode { function, parent, depth, is_recursive, by_tail_call, ..CallNode::default() });
        self.children.insert((parent, function), id);
        id
    }

    /// The `amount` of each node and all below it.
    pub fn totals(&self, amount: impl Fn(&CallNode) -> u64) -> Vec<u64> {
        let mut totals: Vec<_> = self.nodes.iter().map(amount).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent as usize] += totals[index];
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call_all(tree: &mut Tree, functions: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
        let last = functions.into_iter().fold(ROOT, |node, function| tree.callee(node, function, false));
        tree.chain(last).map(|id| tree[id].function).collect()
    }

    #[test]
    fn recursion_folds_but_hides_no_caller() {
        let mut tree = Tree::default();
        assert_eq!(call_all(&mut tree, [1, 2].repeat(1000)), [2, 1]);
        assert_eq!(tree.nodes.len(), 4);
        assert_eq!(call_all(&mut tree, [1, 2, 1, 3, 1, 2]), [2, 1, 3, 1, 2, 1]);
    }

    #[test]
    fn too_deep_a_chain_starts_again_at_the_root() {
        let mut tree = Tree::default();
        assert_eq!(call_all(&mut tree, 1..=258), [258, 257]);
        assert!(tree.is_cut);
    }
}
