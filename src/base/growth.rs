//! Growth for the containers that hold a backlog.

use std::collections::VecDeque;

/// The room to add to a full container of `length` items. Doubling a large one would waste up to half its memory.
pub fn extra_room(length: usize) -> usize {
    if length < 1 << 16 { length.max(4) } else { length / 16 }
}

/// Shrinks a container that has mostly emptied, so that backlogs which come one after another do not add up.
pub fn give_back_room<T>(items: &mut VecDeque<T>) {
    if items.capacity() > 128 && items.len() < items.capacity() / 4 {
        items.shrink_to(2 * items.len().max(32));
    }
}
