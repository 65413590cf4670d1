//! The keys of a broker that can have several nodes. Its dialect lists these tables.

use crate::scenario::NodeFault::{self, *};
use crate::scenario::types::*;

const NODES_MAX: u64 = 100;
/// The number of a node. Its reader checks it against `nodes`.
pub const NODE_NUMBER: Whole = Whole(0, NODES_MAX - 1);

crate::keys! {
    mod broker "broker" {
        /// The nodes of [the cluster](clusters.md)
        NODES "nodes": u64 = Whole(1, NODES_MAX), off("1"), default_in_words("1");
    }

    mod event "event" {
        /// [A node is lost](clusters.md), and returns after `for`
        FAIL_NODE "fail_node": () = Holds::Table(&fail_node::TABLE);
    }

    mod fail_node "fail_node" {
        /// Which node, counted from 0
        NODE "node": u64 = NODE_NUMBER, required();
        /// `stop` is a clean shutdown, and `kill` a crash. With `freeze` it goes silent, as when its machine or its
        /// network is lost
        HOW "how": NodeFault = OneOf(&[("stop", Stop), ("kill", Kill), ("freeze", Freeze)]), default("'kill'");
    }
}
