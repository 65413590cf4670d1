//! Short-lived items under small indices that are reused. Using or removing a vacant index panics.
//!
//! Unlike a general slab it grows in small steps, and an item with a niche takes no extra room.

const NONE: u32 = u32::MAX;

/// The list of vacancies is the least used, and comes last.
#[derive(Debug)]
#[repr(C)]
pub struct Pool<T> {
    /// The vacant index that is kept off the list, which a pool of one item then never touches.
    spare: u32,
    live: u32,
    items: Vec<Option<T>>,
    vacant: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), vacant: Vec::new(), spare: NONE, live: 0 }
    }
}

impl<T> Pool<T> {
    #[inline(always)]
    pub fn insert(&mut self, item: T) -> usize {
        self.live += 1;
        let index = match std::mem::replace(&mut self.spare, NONE) {
            NONE => self.vacant.pop().unwrap_or_else(|| self.grow()),
            spare => spare,
        } as usize;
        self.items[index] = Some(item);
        index
    }

    fn grow(&mut self) -> u32 {
        if self.items.len() == self.items.capacity() {
            self.items.reserve_exact(crate::base::growth::extra_room(self.items.len()));
        }
        self.items.push(None);
        self.items.len() as u32 - 1
    }

    #[inline(always)]
    pub fn remove(&mut self, index: usize) -> T {
        let item = self.items[index].take().expect("an item is removed only once");
        self.live -= 1;
        match self.spare {
            NONE => self.spare = index as u32,
            _ => self.vacant.push(index as u32),
        }
        item
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.items.get(index)?.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.live as usize
    }

    /// One more than the highest index ever used.
    pub fn index_limit(&self) -> usize {
        self.items.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.items.iter().enumerate().filter_map(|(index, item)| Some((index, item.as_ref()?)))
    }
}

impl<T> std::ops::Index<usize> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.items[index].as_ref().expect("a vacant index is not used")
    }
}

impl<T> std::ops::IndexMut<usize> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.items[index].as_mut().expect("a vacant index is not used")
    }
}

#[cfg(test)]
mod tests {
    use super::Pool;

    fn vacated() -> (Pool<u8>, usize) {
        let mut pool = Pool::default();
        let index = pool.insert(1);
        pool.remove(index);
        (pool, index)
    }

    #[test]
    #[should_panic(expected = "removed only once")]
    fn a_second_removal_panics() {
        let (mut pool, index) = vacated();
        pool.remove(index);
    }

    #[test]
    #[should_panic(expected = "vacant index")]
    fn using_a_vacant_index_panics() {
        let (mut pool, index) = vacated();
        pool[index] = 2;
    }
}
